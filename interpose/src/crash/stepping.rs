//! Lets one instruction through a guard page, and shuts the page behind it, so that the block's next bug faults too.
//!
//! The processor traps after the instruction. Other signals wait until then: a handler that never returned would leave
//! the step unfinished.

use super::dispositions;
use super::fault::Delivery;
use crate::heap::guard;
use crate::sys::task::Task;
use crate::sys::{self, sandbox};
use crate::thread::masks::{self, Mask};

/// An instruction has up to two operands, each of which may lie in two pages. Any more stay open.
const MOST_PAGES: usize = 4;

/// The pages that are open for an instruction, and then zeros.
pub type Opened = [usize; MOST_PAGES];

thread_variable! {
    /// All zeros unless the thread is in the middle of a step.
    fn opened_for_step() -> &Cell<Opened>;
}

thread_variable! {
    fn mask_before_step() -> &Cell<Mask>;
}

/// A debugger would keep the trap for itself.
pub fn is_possible(fault: &Delivery) -> bool {
    !fault.steps_on_return()
        && sandbox::allows(libc::SYS_rt_sigaction, &[libc::SIGTRAP as usize])
        && dispositions::is_ours(libc::SIGTRAP)
        && !Task(sys::thread_id()).is_debugged()
}

/// Has the interrupted instruction run alone, with `page` open as well as those that it has needed before.
pub fn begin(fault: &Delivery, mut opened: Opened, page: usize) {
    opened.rotate_right(1);
    opened[0] = page;
    opened_for_step().set(opened);
    mask_before_step().set(fault.mask_on_return());
    fault.block_on_return(!masks::OPENED);
    fault.unblock_on_return(masks::bit(libc::SIGTRAP));
    fault.step_on_return(true);
}

/// Comes first in any handler. Gives the thread back its own flags and mask, and returns what is open for it.
pub fn interrupt(fault: &Delivery) -> Opened {
    if opened_for_step().get() == Opened::default() || !fault.steps_on_return() {
        return Opened::default();
    }
    fault.step_on_return(false);
    fault.unblock_on_return(Mask::MAX);
    fault.block_on_return(mask_before_step().get());
    opened_for_step().take()
}

/// Returns whether the signal is the trap that ends a step.
pub fn finish(fault: &Delivery, opened: Opened) -> bool {
    let is_ours = opened != Opened::default() && fault.signal() == libc::SIGTRAP && !fault.was_sent();
    if is_ours {
        opened.into_iter().filter(|page| *page != 0).for_each(|page| guard::shut_again(page, libc::PROT_NONE));
    }
    is_ours
}
