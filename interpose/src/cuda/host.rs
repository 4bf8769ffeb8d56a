//! The host's stacks, events and findings, as CUDA calls need them. Their hooks are ordinary functions, so
//! stacks are taken from here, and cutrace's own frames dropped.

use std::ffi::CStr;

use cutrace_format::StackId;
use cutrace_format::event::{CudaAction, CudaEvent, Note};
use cutrace_format::extension::Extension;
use cutrace_format::finding::{Access, Finding, Object, Outcome, Region};
use cutrace_format::options::Level;

use crate::arch::Registers;
use crate::check::access::{Checker, Touch};
use crate::check::buffer::describe_block;
pub use crate::check::guard_sites::fingerprint;
use crate::check::{findings, guard_sites, trial};
pub use crate::env::config::options;
pub use crate::env::identity::getenv;
use crate::env::{generation, locals};
pub use crate::heap::guard::Edge;
use crate::heap::table;
pub use crate::loader::symbols::find_anywhere as find_symbol;
use crate::loader::symbols::real;
use crate::thread::context::Context;
use crate::thread::log::define_stack;
pub use crate::trace::call::Call;
pub use crate::unwind::intern::frames;

#[inline(never)]
pub fn current_stack() -> StackId {
    Context::enter(Registers::here()).map_or(0, |mut context| context.stack())
}

/// Logs an event in an epoch of its own.
pub fn log(call: &'static Call, event: CudaEvent) {
    let is_work = matches!(
        event.action,
        CudaAction::Copy { .. } | CudaAction::Set { .. } | CudaAction::Launch { .. } | CudaAction::LaunchGraph
    );
    let level = if is_work { Level::All } else { Level::Allocations };
    if let Some(mut context) = Context::enter(Registers::here()).filter(|_| options().record >= level) {
        define_stack(event.stack);
        crate::inventory::note_cuda(&event);
        context.events.landmark(level, &Note::Cuda(CudaEvent { call: call.id(), ..event }));
        // That raised the epoch, and the next host call would take the general path to find out why.
        context.synchronise();
    }
}

pub fn thread_id() -> u32 {
    locals::thread_id().get()
}

/// The edge at which `--guard` or `--guard-from` wants the blocks of this stack guarded.
pub fn guarded_edge(stack: StackId) -> Option<Edge> {
    guard_sites::named_edge(stack).or(options().guard.then_some(Edge::End))
}

/// In a run of `cutrace hunt`: the byte that a new block starts with, and how many of them. Zeros follow.
pub fn trial_fill(stack: StackId, size: u64, region: Region) -> Option<(u8, u64)> {
    if !trial::is_active() {
        return None;
    }
    trial::device_fill(&mut *Context::enter(Registers::here())?, stack, size, region)
}

/// Records a finding, and ends the process if its outcome says so.
pub fn report(finding: Finding) {
    report_extended(finding, &[]);
}

pub fn report_extended(finding: Finding, extensions: &[Extension]) {
    let is_fatal = finding.outcome == Outcome::Aborted;
    if let Some(mut context) = Context::enter(Registers::here()) {
        findings::report_extended(&mut context, finding, extensions, 1);
    }
    if is_fatal {
        crate::check::ending::abort_as_explained();
    }
}

/// Checks an access to pageable host memory, and returns the bytes that fit.
#[inline(never)]
pub fn check_host(call: &'static Call, access: Access, address: usize, length: usize, outcome: Outcome) -> usize {
    let is_refused = outcome == Outcome::Refused;
    let touch = Touch { can_clamp: !is_refused, is_refused, ..Touch::new(access, length) };
    let Some(context) = Context::enter(Registers::here()) else { return length };
    Checker::run(call, context, |checker| checker.fitting(address, &touch))
}

/// The block of the libc heap that `address` points into.
pub fn host_block(address: usize) -> Option<Object> {
    let slot = table::span_at(address)?.slot_at(address)?;
    if slot.word().is_unused() || address > slot.range().end {
        return None;
    }
    Some(describe_block(slot.snapshot()))
}

/// Has host calls on these addresses ask the CUDA side for their bounds.
pub fn claim_range(start: usize, length: usize) {
    if table::claim(start..start + length) {
        generation::forget_code();
    }
}

pub fn release_range(start: usize, length: usize) {
    table::release_claim(start..start + length);
}

/// Asks as this library, so `RTLD_NEXT` means the objects after ours.
///
/// # Safety
/// As for `dlsym`.
pub unsafe fn real_dlsym(handle: usize, name: &CStr) -> usize {
    // SAFETY: the handle is one that `dlsym` takes, and the name a C string.
    // The black box keeps this from becoming a jump, which would change the caller.
    std::hint::black_box(unsafe { real!(c"dlsym").call([handle, name.as_ptr() as usize]) })
}

/// Has the free of the heap block at `address` take the path that asks about queued work.
pub fn watch_host_block(address: u64) {
    if let Some(slot) = table::heap_span_at(address as usize).and_then(|span| span.slot_at(address as usize)) {
        slot.watch();
    }
}
