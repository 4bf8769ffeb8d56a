//! Leads from a crash on a slot's fill back to the block that the value was read from.

#![forbid(unsafe_code)]

use cutrace_format::finding::{Access, Detection, Finding, Kind, Object, Outcome};

use super::fault::Fault;
use crate::arch::{WORD, instruction, signal_frame};
use crate::check::buffer::describe_block;
use crate::check::findings;
use crate::heap::fill::Fill;
use crate::heap::span::Slot;
use crate::heap::{sweep, table};
use crate::sys::memory::read_available;
use crate::thread::context::Context;

/// The fill that the instruction has used as an address, if any. Our own hooks leave fills in other registers.
pub fn bad_pointer(fault: &Fault) -> Option<usize> {
    if !fault.recurs() || ![libc::SIGSEGV, libc::SIGBUS].contains(&fault.signal()) {
        return None;
    }
    let operand = instruction::operand(&fault.instruction(), fault.context).unwrap_or_default();
    let load = |address| Some(usize::from_ne_bytes(read_available(address, WORD).try_into().ok()?));
    let target = operand.address.filter(|_| operand.holds_target).and_then(load);
    // An emulator may make a jump to the value before it faults.
    let pointers = operand.registers.into_iter().chain([target, Some(fault.instruction_address())]);
    pointers.flatten().find(|pointer| Fill::resembles(*pointer))
}

/// Where the fill is the same in every slot: the one freed block that a register, or the first argument of the call
/// being made, still points into. A live block with fill there may as well have given the value.
fn freed_slot_in_reach(fault: &Fault) -> Option<Slot> {
    const FIELDS_BYTES: usize = 64;
    let words_at = |address, bytes| -> Vec<usize> {
        read_available(address, bytes).as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)).collect()
    };
    let mut found: Option<Slot> = None;
    for pointer in signal_frame::general_registers(fault.context).chain(words_at(fault.registers().sp, 2 * WORD)) {
        let slot = table::heap_span_at(pointer).and_then(|span| span.slot_at(pointer));
        let Some(slot) = slot.filter(|slot| slot.range().contains(&pointer)) else { continue };
        if slot.word().is_freed() {
            if found.replace(slot).is_some_and(|other| other.start() != slot.start()) {
                return None;
            }
        } else if words_at(pointer, FIELDS_BYTES.min(slot.range().end - pointer)).into_iter().any(Fill::resembles) {
            return None;
        }
    }
    found
}

/// Reports the use of a freed block that the crash proves, unless that is known. Returns the block that the crash is
/// to be tied to. A live one holds its fill where it was never set, and around it.
pub fn trace_back(context: &mut Context, fault: &Fault, pointer: usize, crash: &Finding) -> Option<Object> {
    let slot = if Fill::names_its_slot() { sweep::slot_with_fill(pointer) } else { freed_slot_in_reach(fault) }?;
    let object = describe_block(slot.snapshot());
    if slot.word().is_freed() && !slot.has_stopped_an_access() {
        let finding = Finding {
            kind: Kind::UseAfterFree,
            access: Some(Access::Read),
            object: Some(object.clone()),
            stack: crash.stack.clone(),
            detection: Detection::Signal,
            outcome: Outcome::Ran,
            thread: crash.thread,
            position: crash.position,
            ..Finding::default()
        };
        findings::report(context, finding, 1);
    }
    Some(object)
}
