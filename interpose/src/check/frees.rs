//! Judges the pointer that a free or a realloc is given.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::StackId;
use cutrace_format::finding::{Bound, Detail, Finding, Kind, Object, Outcome};
use cutrace_format::options::OnError;

use super::buffer::{self, Buffer, Home, describe_block};
use super::{allocators, device, findings, keys, takeover};
use crate::arch::WORD;
use crate::env::config;
use crate::heap::span::Slot;
use crate::heap::table;
use crate::heap::word::Family;
use crate::loader::modules::{self, Module};
use crate::sys::memory;
use crate::sys::table::mix;
use crate::thread::context::Context;
use crate::trace::call::Call;
use crate::unwind::intern;

/// What a call says of the block that it releases.
#[derive(Clone, Copy)]
pub struct Claim {
    pub family: Family,
    pub size: Option<usize>,
    pub alignment: Option<usize>,
}

impl Claim {
    pub const fn of(family: Family) -> Self {
        Self { family, size: None, alignment: None }
    }

    pub const fn sized(self, size: usize) -> Self {
        Self { size: Some(size), ..self }
    }

    pub const fn aligned(self, alignment: usize) -> Self {
        Self { alignment: Some(alignment), ..self }
    }
}

/// One call of `free`, `realloc` or `operator delete`.
#[derive(Clone, Copy)]
pub struct Release {
    pub call: &'static Call,
    pub address: usize,
    pub claim: Claim,
    pub stack: StackId,
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Ours(Slot),
    /// A block of the allocator that comes after ours.
    Foreign,
    /// It has been reported, and is to be skipped.
    Bad,
}

static MIXES_FAMILIES: AtomicBool = AtomicBool::new(false);

/// Some code reaches the C++ library's own operators, which turn into malloc and free behind our back.
pub fn expect_mixed_families() {
    MIXES_FAMILIES.store(true, Relaxed);
}

fn innermost_module(stack: StackId) -> Option<&'static Module> {
    modules::by_id(intern::frames(stack).first()?.module).filter(|module| module.is_loaded())
}

/// Whether a module's call of malloc or free is surely the programmer's own, and not the inside of a
/// private copy of `operator new` or `operator delete`, such as a statically linked C++ library has.
fn calls_libc_by_choice(stack: StackId) -> bool {
    innermost_module(stack).is_some_and(|module| module.is_libc() || module.uses_shared_operators())
}

/// Only `new` is remembered with its alignment. Of any other block, the address shows what it cannot have had.
fn wrong_alignment(slot: Slot, claim: Claim) -> Option<Detail> {
    let function = claim.family.function();
    let origin = match (slot.word().alignment(), claim.alignment) {
        (_, Some(claimed)) if claim.family == Family::Malloc && !slot.start().is_multiple_of(claimed) => {
            format!("{function} without an alignment of {claimed}")
        }
        _ if claim.family == Family::Malloc || MIXES_FAMILIES.load(Relaxed) => return None,
        (Some(own), Some(claimed)) if own != claimed => format!("{function} with an alignment of {own}, not {claimed}"),
        (Some(own), None) => format!("{function} with an alignment of {own}"),
        (None, Some(claimed)) => format!("{function} without an alignment of {claimed}"),
        _ => return None,
    };
    Some(Detail::AllocatedWith(origin))
}

fn mismatch(slot: Slot, release: &Release) -> Option<Detail> {
    let allocated = slot.word().family();
    let is_certain = match (allocated, release.claim.family) {
        (one, other) if one == other => {
            let wrong_size = release.claim.size.filter(|size| *size != slot.size());
            return wrong_size
                .map(|size| Detail::DeletedSize(size as u64))
                .or_else(|| wrong_alignment(slot, release.claim));
        }
        _ if MIXES_FAMILIES.load(Relaxed) => false,
        (Family::Malloc, _) => calls_libc_by_choice(slot.word().allocated_at()),
        (_, Family::Malloc) => calls_libc_by_choice(release.stack),
        _ => true,
    };
    is_certain.then(|| Detail::AllocatedWith(allocated.function().into()))
}

/// `delete` of an array whose elements have destructors passes a pointer past the element count.
fn is_past_array_count(slot: Slot, release: &Release) -> bool {
    let offset = release.address.wrapping_sub(slot.start());
    slot.word().is_live()
        && slot.word().family() == Family::NewArray
        && release.claim.family != Family::NewArray
        && [WORD, 8, 16].contains(&offset)
}

/// And `delete[]` of a single such object passes one before it.
fn single_object_after(release: &Release) -> Option<Slot> {
    if release.claim.family != Family::NewArray {
        return None;
    }
    let slot = buffer::blamed_slot(release.address + WORD, 1)?;
    (slot.start() == release.address + WORD && slot.word().is_live() && slot.word().family() != Family::NewArray)
        .then_some(slot)
}

#[inline(never)]
fn report(
    context: &mut Context,
    release: &Release,
    kind: Kind,
    object: Option<Object>,
    detail: Option<Detail>,
    is_skipped: bool,
) {
    let outcome = match config::options().on_error {
        OnError::Abort => Outcome::Aborted,
        _ if is_skipped => Outcome::Skipped,
        _ => Outcome::Ran,
    };
    let blamed = object.as_ref().map_or(0, keys::of_object);
    let key = mix(mix(release.call.tag, u64::from(release.stack) << 8 | kind as u64), blamed);
    findings::report_call(context, key, || Finding {
        kind,
        call: Some(release.call.name.into()),
        address: Some(release.address as u64),
        object,
        stack: intern::frames(release.stack),
        outcome,
        details: detail.into_iter().collect(),
        ..Finding::default()
    });
}

/// Returns the verdict, and whether it was a finding.
pub fn judge(context: &mut Context, release: &Release) -> (Verdict, bool) {
    let Some(span) = table::heap_span_at(release.address) else { return judge_off_heap(context, release) };
    let exact =
        span.slot_at(release.address).filter(|slot| slot.start() == release.address && !slot.word().is_unused());
    if let Some(slot) = exact.filter(|slot| slot.word().is_live()) {
        let Some(detail) = mismatch(slot, release) else { return (Verdict::Ours(slot), false) };
        report(context, release, Kind::MismatchedFree, Some(describe_block(slot.snapshot())), Some(detail), false);
        return (Verdict::Ours(slot), true);
    }
    let meant = single_object_after(release);
    let slot = exact.or(meant).or_else(|| buffer::blamed_slot(release.address, 1));
    let mismatched = meant.or(slot.filter(|slot| is_past_array_count(*slot, release))).filter(|_| exact.is_none());
    let kind = match (exact, mismatched) {
        (Some(_), _) => Kind::DoubleFree,
        (_, Some(_)) => Kind::MismatchedFree,
        _ => Kind::InvalidFree,
    };
    let detail = mismatched.map(|slot| Detail::AllocatedWith(slot.word().family().function().into()));
    report(context, release, kind, slot.map(|slot| describe_block(slot.snapshot())), detail, true);
    (Verdict::Bad, true)
}

fn judge_off_heap(context: &mut Context, release: &Release) -> (Verdict, bool) {
    if !allocators::is_ours() {
        return (Verdict::Foreign, false);
    }
    if let Some((object, _)) = device::blocks().object_at(release.address) {
        let detail = Detail::AllocatedWith(format!("CUDA's allocator of {} memory", object.region.name()));
        report(context, release, Kind::MismatchedFree, Some(object), Some(detail), true);
        return (Verdict::Bad, true);
    }
    // The loader's first blocks come from an allocator of its own.
    if innermost_module(release.stack).is_some_and(Module::is_loader) {
        return (Verdict::Bad, false);
    }
    let buffer = Buffer::locate(context, release.address);
    let object = match buffer.home {
        Home::Unknown if allocators::libc_has_blocks() => return (Verdict::Foreign, false),
        Home::Frame(_) => Some(Object { bound: Bound::Unknown, size: 0, ..buffer.describe(0).1 }),
        // The replaced allocator may have been given any memory for its arenas.
        _ if takeover::has_happened() && memory::is_writable(release.address) => return (Verdict::Foreign, false),
        Home::Unknown => None,
        _ => Some(buffer.describe(0).1),
    };
    report(context, release, Kind::InvalidFree, object, None, true);
    (Verdict::Bad, true)
}
