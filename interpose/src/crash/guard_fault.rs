//! A load or a store has hit a guard page.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cutrace_format::extension::Extension;
use cutrace_format::finding::{Access, Detection, Finding, Kind, Outcome};
use cutrace_format::options::OnError;

use super::fault::{Delivery, Fault};
use super::stepping::{self, Opened};
use crate::arch::PAGE;
use crate::arch::instruction::{self, LONGEST_INSTRUCTION, WIDEST_ACCESS};
use crate::check::buffer::describe_block;
use crate::check::{ending, findings};
use crate::env::config;
use crate::heap::span::Slot;
use crate::heap::{guard, pool};
use crate::loader::{modules, symbols};
use crate::sys::memory::page_start;
use crate::sys::{sandbox, spare_stack};
use crate::thread::context::Context;
use crate::thread::sampler;

/// A step takes two signals, so a block's guards are shut again only this often. After that they stop stores alone.
const MOST_STEPS: u32 = 64;
/// Shutting a page again splits a mapping, so it is done for only this many blocks.
const MOST_WATCHED_BLOCKS: u32 = 2048;
/// A loop that has run off one block comes to the next one's guard within this distance.
const RUNAWAY_REACH: usize = 256 << 10;

thread_variable! {
    /// The instruction and the address of the thread's last access beside a live block.
    fn last_overrun() -> &Cell<[usize; 2]>;
}

/// Reports the access. Returns true if the page has been opened, so that the program can go on.
pub fn resolve(fault: &Delivery, address: usize, opened: Opened) -> bool {
    let is_fetch = address.wrapping_sub(fault.instruction_address()) < LONGEST_INSTRUCTION;
    match guard::slot_at(address) {
        _ if is_fetch => false,
        // Within a live block's own pages, the protection is the program's.
        Some(slot) if slot.word().is_live() && slot.span.open.get().contains(&address) => false,
        Some(slot) => sampler::paying_for(|| resolve_at(fault, slot, address, opened)),
        None => fault.access() == Access::Read && pool::open_vacant(address),
    }
}

fn resolve_at(fault: &Delivery, slot: Slot, address: usize, opened: Opened) -> bool {
    let Some(mut context) = super::enter() else { return false };
    let (guarding, page) = (&slot.span.guarding, page_start(address));
    // Where the next span is shut too, a runaway loop stops at this one's edge, before it blames the next block.
    let has_room = guarding.is_sparse.load(Relaxed) || page + PAGE < slot.span.memory.get().end;
    let can_go_on = has_room && guard::open_for_strays(slot, page..page + PAGE);

    let was_reported = slot.word().is_excused() && guarding.faults.load(Relaxed) == 0;
    if is_measuring(&mut context, fault) || was_reported || is_running_on(fault, slot, address) {
        ending::is_explained().set(!can_go_on && slot.word().is_excused());
        return can_go_on;
    }

    let aborts = config::options().on_error == OnError::Abort;
    let survives = can_go_on && !aborts && sandbox::allows(libc::SYS_rt_sigreturn, &[]);
    let outcome = if survives { Outcome::Ran } else { Outcome::Aborted };
    // The program's own signal stack may be small.
    spare_stack::run(&mut || report(&mut context, fault, slot, address, outcome));
    drop(context);
    if aborts {
        ending::abort_as_explained();
    }
    ending::is_explained().set(!survives);
    if survives {
        keep_watching(fault, slot, page, opened);
    }
    can_go_on
}

/// Whether a hook is measuring a string, itself or by a leaf function of libc's. It then reports the call, with its
/// name and size.
fn is_measuring(context: &mut Context, fault: &Fault) -> bool {
    let bias = modules::at(fault.instruction_address()).map(|module| module.image.bias);
    let depth = if bias == symbols::libc().map(|libc| libc.bias()) { 2 } else { 1 };
    fault.access() == Access::Read && context.stacks.walk(fault.registers()).take(depth).any(|step| step.code.is_ours)
}

/// Whether a loop that has been reported for one block has come to another, which is then excused.
fn is_running_on(fault: &Fault, slot: Slot, address: usize) -> bool {
    let [instruction, before] = last_overrun().get();
    let has_left_block = guard::slot_at(before).is_some_and(|earlier| {
        let is_further = address.abs_diff(earlier.start()) > before.abs_diff(earlier.start());
        // The same line may also stray a little from each of several blocks.
        let has_crossed_guard = !(1..=MOST_STEPS).contains(&earlier.span.guarding.faults.load(Relaxed))
            || before > earlier.range().end + PAGE / 2;
        earlier.start() != slot.start() && is_further && has_crossed_guard
    });
    let is_running_on =
        instruction == fault.instruction_address() && address.abs_diff(before) < RUNAWAY_REACH && has_left_block;
    if is_running_on {
        slot.excuse();
    }
    if is_running_on || slot.word().is_live() {
        last_overrun().set([fault.instruction_address(), address]);
    }
    is_running_on
}

fn report(context: &mut Context, fault: &Fault, slot: Slot, address: usize, outcome: Outcome) {
    let (code, access) = (fault.instruction(), fault.access());
    // The processor names the first byte in the guard, and the access may start before that.
    let operand = instruction::operand(&code, fault.context).and_then(|operand| operand.address);
    let start = operand.filter(|start| address.wrapping_sub(*start) < WIDEST_ACCESS).unwrap_or(address);
    let mut finding = Finding {
        kind: slot.bounds().judge(address as u64, 1).unwrap_or(Kind::Overflow),
        access: Some(access),
        address: Some(start as u64),
        object: Some(describe_block(slot.snapshot())),
        stack: fault.frames(context),
        detection: Detection::GuardPage,
        outcome,
        ..Finding::default()
    };
    let mut extensions = vec![Extension::Instruction(code)];
    if access == Access::Write {
        // A loop crosses the gap between a block and its guard first.
        if let Some(lowest) = slot.tail().damaged().next().filter(|lowest| *lowest < start) {
            (finding.address, finding.size) = (Some(lowest as u64), Some((address + 1 - lowest) as u64));
            extensions.clear();
        }
        slot.excuse();
    }
    slot.span.guarding.faults.fetch_add(1, Relaxed);
    findings::report_extended(context, finding, &extensions, 1);
}

/// Sees to it that the page, which is open now, stops other accesses.
fn keep_watching(fault: &Delivery, slot: Slot, page: usize, opened: Opened) {
    static WATCHED_BLOCKS: AtomicU32 = AtomicU32::new(0);
    let faults = slot.span.guarding.faults.load(Relaxed);
    if faults == 1 && WATCHED_BLOCKS.fetch_add(1, Relaxed) >= MOST_WATCHED_BLOCKS {
        return;
    }
    if faults <= MOST_STEPS && stepping::is_possible(fault) {
        stepping::begin(fault, opened, page);
    } else if fault.access() == Access::Read {
        guard::shut_again(page, libc::PROT_READ);
    }
}
