//! A load or a store has hit the guard page of a block of CUDA's pinned memory.

#![forbid(unsafe_code)]

use cutrace_format::finding::{Detection, Finding, Outcome};
use cutrace_format::options::OnError;

use super::fault::Fault;
use crate::check::device::{self, GuardHit};
use crate::check::{ending, findings};
use crate::env::config;

/// Reports the access. Returns true if the page has been opened, so that the program can go on.
pub fn resolve(fault: &Fault, address: usize) -> bool {
    let Some(GuardHit { kind, object, was_reported }) = device::blocks().hit_guard(address) else { return false };
    let Some(mut context) = super::enter().filter(|_| !was_reported) else { return true };
    let aborts = config::options().on_error == OnError::Abort;
    let finding = Finding {
        kind,
        access: Some(fault.access()),
        address: Some(address as u64),
        object: Some(object),
        stack: fault.frames(&mut context),
        detection: Detection::GuardPage,
        outcome: if aborts { Outcome::Aborted } else { Outcome::Ran },
        ..Finding::default()
    };
    findings::report(&mut context, finding, 1);
    if aborts {
        drop(context);
        ending::abort_as_explained();
    }
    true
}
