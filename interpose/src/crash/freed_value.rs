//! Leads from a crash on a slot's fill back to the block that the value was read from.

#![forbid(unsafe_code)]

use cutrace_format::finding::{Access, Detection, Finding, Kind, Object, Outcome};

use super::fault::Fault;
use crate::arch::{WORD, instruction};
use crate::check::buffer::describe_block;
use crate::check::findings;
use crate::heap::fill::Fill;
use crate::heap::sweep;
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

/// Reports the use of a freed block that the crash proves, unless that is known. Returns the block that the crash is
/// to be tied to. A live one holds its fill where it was never set, and around it.
pub fn trace_back(context: &mut Context, pointer: usize, crash: &Finding) -> Option<Object> {
    let slot = sweep::slot_with_fill(pointer)?;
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
