//! Findings for plain stores, which show only as damage afterwards.

#![forbid(unsafe_code)]

use cutrace_format::extension::Extension;
use cutrace_format::finding::{Access, Detection, Finding, Outcome};
use cutrace_format::options::OnError;

use super::buffer::describe_block;
use super::{device, ending, findings};
use crate::env::config;
use crate::heap::damage::{self, Damage};
use crate::heap::span::Slot;
use crate::thread::context::Context;
use crate::unwind::intern;

#[cold]
#[inline(never)]
pub fn report(context: &mut Context, damage: &Damage, detection: Detection) {
    let finding = describe(context, damage, detection);
    findings::report(context, finding, 1);
}

/// For damage that `cutrace check` has had the process look for.
pub fn report_from_check(context: &mut Context, damage: &Damage) {
    let finding = describe(context, damage, Detection::AtExit);
    findings::report_extended(context, finding, &[Extension::FoundByCheck], 1);
}

#[inline(always)]
fn describe(context: &mut Context, damage: &Damage, detection: Detection) -> Finding {
    let mut finding = Finding {
        kind: damage.kind,
        access: Some(Access::Write),
        address: Some(damage.bytes.start as u64),
        size: Some(damage.bytes.len() as u64),
        object: Some(describe_block(damage.block)),
        stack: if detection == Detection::AtFree { intern::frames(context.stack()) } else { Vec::new() },
        detection,
        outcome: Outcome::Ran,
        ..Finding::default()
    };
    device::blocks().name_launch(&mut finding);
    finding
}

/// Checks a block that is being freed or resized. Returns whether it was damaged.
pub fn check_block(context: &mut Context, slot: Slot) -> bool {
    damage::diagnose(slot).inspect(|damage| report(context, damage, Detection::AtFree)).is_some()
}

/// Reports what the heap has come across in freed blocks. Returns whether there was anything.
#[inline]
pub fn report_reused(context: &mut Context) -> bool {
    let was_any = !context.heap.damages.is_empty();
    while let Some(damage) = context.heap.damages.pop() {
        report(context, &damage, Detection::AtReuse);
    }
    was_any
}

/// Ends the process after a finding, if the options say so.
pub fn abort_if_asked() {
    if config::options().on_error == OnError::Abort {
        ending::abort_as_explained();
    }
}
