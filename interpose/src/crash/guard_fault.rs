//! A load or a store has hit a guard page.

#![forbid(unsafe_code)]

use cutrace_format::finding::{Access, Detection, Finding, Kind, Outcome};
use cutrace_format::options::OnError;

use super::fault::Fault;
use crate::arch::PAGE;
use crate::check::buffer::describe_block;
use crate::check::{ending, findings};
use crate::env::config;
use crate::heap::{guard, span, table};
use crate::sys::memory::page_start;

/// A hook measures a string itself or by a leaf function of libc's.
const HOOK_DEPTH: usize = 2;

/// Reports the access. Returns true if the page has been opened, so that the program can go on.
pub fn resolve(fault: &Fault, address: usize) -> bool {
    let guarded = table::span_at(address).filter(|span| span.kind == span::Kind::Guarded).and_then(|span| span.slot(0));
    let Some(slot) = guarded else { return false };
    let Some(mut context) = super::enter() else { return false };
    // Within a live block's own pages, the protection is the program's.
    if slot.word().is_live() && slot.span.open.get().contains(&address) {
        return false;
    }
    let (on_error, page) = (config::options().on_error, page_start(address)..page_start(address) + PAGE);
    // A runaway loop stops at the span's edge, before it blames the next block.
    let span = slot.span.memory.get();
    let goes_on = on_error != OnError::Abort && page.end < span.end;

    // A hook that is measuring a string reports the call itself, with its name and size.
    let is_in_hook = context.stacks.walk(fault.registers()).take(HOOK_DEPTH).any(|step| step.code.is_ours)
        && fault.access() == Access::Read;
    if !is_in_hook && !slot.word().is_excused() {
        let finding = Finding {
            kind: slot.bounds().judge(address as u64, 1).unwrap_or(Kind::Overflow),
            access: Some(fault.access()),
            address: Some(address as u64),
            object: Some(describe_block(slot.snapshot())),
            stack: fault.frames(&mut context),
            detection: Detection::GuardPage,
            outcome: if goes_on { Outcome::Ran } else { Outcome::Aborted },
            ..Finding::default()
        };
        findings::report(&mut context, finding, 1);
        slot.excuse();
    }
    let is_open = (goes_on || is_in_hook && page.end < span.end) && guard::open(slot, page);
    ending::is_explained().set(!is_open && slot.word().is_excused());
    is_open
}
