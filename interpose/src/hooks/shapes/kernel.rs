//! Looks at what the kernel is about to read. It answers a bad pointer with an error, so no look may fault.

use cutrace_format::finding::Access::Read;

use super::paths;
use crate::arch::Registers;
use crate::check::access::{Checker, Text, Touch};
use crate::env::{epoch, locals, process};
use crate::heap::{self, table};
use crate::hooks::boundary::{Pointer, Probe};

/// The kernel's limit on one of a new program's arguments, which is the longest string that it takes.
const LONGEST_STRING: usize = 128 << 10;

/// Asks the kernel nothing about the page of a live block, or of a frame of this thread.
pub fn probe_near(pointer: Pointer) -> Probe {
    let (address, stack, sp) = (pointer.address(), locals::stack(), Registers::here().sp);
    let is_in_frame = stack.contains(&sp) && (sp..stack.end).contains(&address) && !heap::zones::may_be_protected();
    if is_in_frame || heap::live_range_at(address).is_some() { Probe::knowing(address) } else { Probe::default() }
}

/// The `socklen_t` at `length`, or 0 where the kernel will refuse it.
pub fn socket_length(length: Pointer) -> usize {
    let given = length.non_null().and_then(|length| probe_near(length).load::<i32>(length));
    given.unwrap_or(0).max(0) as usize
}

/// How many bytes the kernel reads of a string.
pub fn string_bytes(probe: &mut Probe, string: Pointer) -> usize {
    paths::reach(probe, string, LONGEST_STRING, table::heap_span_at(string.address()).is_some())
}

pub fn judge_string(checker: &mut Checker, probe: &mut Probe, string: Pointer) {
    let text = Text { address: string.address(), unit: 1, units: string_bytes(probe, string) };
    checker.judge_unlogged(text.address, &Touch::of_text(Read, text));
}

/// A forked child that has called no hook is likely only there to exec, and starts a trace only for a finding.
pub fn is_only_preparing_exec() -> bool {
    epoch::is_in_new_process() && process::has_started()
}

/// The part of a judgement that needs no trace.
pub fn strays_on_heap(pointer: Pointer, bytes: usize) -> bool {
    table::heap_span_at(pointer.address()).is_some_and(|span| span.room(pointer.address()) < bytes)
}
