//! Calls that hand a path to the kernel.

use cutrace_format::event::Operation;

use super::reads::touch;
use crate::arch::PAGE;
use crate::check::access::Checker;
use crate::check::buffer::Home;
use crate::hooks::{Behaviour, Invocation, Next};
use crate::sys::memory::{is_readable, read_available};

/// The kernel answers a bad pointer with an error, so a path is read only where that is known to be safe.
pub fn path(call: &Invocation, checker: &mut Checker, address: usize) {
    let buffer = checker.locate(address, usize::MAX);
    let most = libc::PATH_MAX as usize;
    let is_plain = matches!(buffer.home, Home::Heap | Home::Frame(_))
        && buffer.room <= PAGE
        && !crate::heap::zones::may_be_protected();
    let in_page = PAGE - address % PAGE;
    let safe = if is_plain { buffer.room } else { in_page * usize::from(address != 0 && is_readable(address)) };
    let found = Some(call.length_in(1, address, safe)).filter(|length| *length < safe);
    let is_cut_by_guard = |bytes: &[u8]| matches!(buffer.home, Home::Heap) && bytes.len() < most;
    let length = found.map(|length| length + 1).unwrap_or_else(|| {
        let bytes = read_available(address, most);
        bytes
            .iter()
            .position(|byte| *byte == 0)
            .map_or(bytes.len() + usize::from(is_cut_by_guard(&bytes)), |length| length + 1)
    });
    checker.judge(&buffer, &touch(call, address, length));
    checker.context.events.expect_delay();
    checker.log(Operation::Read, [address, 0, length]);
}

fn paths<const N: usize>(call: &Invocation, arguments: [usize; N]) -> Next {
    call.check(|checker| arguments.into_iter().for_each(|argument| path(call, checker, call.args[argument])));
    Next::Forward
}

pub const PATH: Behaviour = Behaviour::new(|call| paths(call, [0]));
/// The path follows a descriptor.
pub const SECOND_PATH: Behaviour = Behaviour::new(|call| paths(call, [1]));
pub const TWO_PATHS: Behaviour = Behaviour::new(|call| paths(call, [0, 1]));
pub const TWO_PATHS_AT: Behaviour = Behaviour::new(|call| paths(call, [1, 3]));
