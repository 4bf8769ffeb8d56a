//! Allocating, freeing and resizing, as the malloc family and C++'s operators need them.

use cutrace_format::event::Operation;

use super::quick::Quick;
use crate::arch::Registers;
use crate::check::frees::{self, Claim, Release, Verdict};
use crate::check::{findings, guard_sites, queued, stores, trial};
use crate::heap::local::Local;
use crate::heap::span::{Kind, Slot};
use crate::heap::word::Family;
use crate::heap::{MINIMUM_ALIGNMENT, Request};
use crate::lifecycle;
use crate::thread::context::{Context, Occupied};
use crate::trace::call::Call;

/// The fast path of an allocation with no special alignment.
#[inline(always)]
pub fn try_allocate(Quick { call, caller, wide, .. }: Quick, size: usize, family: Family) -> Option<usize> {
    let state = &mut *Occupied::own(caller.sp)?;
    let stack = state.stacks.capture_quickly(wide, caller);
    let block = state.try_allocate(wide, size, family, stack)?;
    state.log_quickly(call, Operation::Allocate, stack as usize, [block, 0, size]);
    Some(block)
}

#[inline(always)]
pub fn try_allocate_zeroed(quick: Quick, size: usize) -> Option<usize> {
    let block = try_allocate(quick, size, Family::Malloc)?;
    // SAFETY: the block is new, and this large.
    unsafe { (block as *mut u8).write_bytes(0, size) };
    Some(block)
}

/// The fast path of a free. `size` is a sized delete's argument.
#[inline(always)]
pub fn try_free(
    Quick { call, caller, wide, .. }: Quick,
    address: usize,
    family: Family,
    size: Option<usize>,
) -> Option<usize> {
    if address == 0 {
        return Some(0);
    }
    let state = &mut *Occupied::own(caller.sp)?;
    let slot = Local::approach(address)?;
    // The stack is taken while the block is on its way to the cache.
    let stack = state.stacks.capture_quickly(wide, caller);
    let intact = state.heap.inspect(wide, slot, family)?;
    if size.is_some_and(|size| size != intact.size()) || !state.heap.free_quickly(intact, stack) {
        return None;
    }
    state.log_quickly(call, Operation::Free, stack as usize, [address, 0, size.unwrap_or(0)]);
    Some(0)
}

/// The fast path of a realloc from one small size to another.
#[inline(always)]
pub fn try_reallocate(Quick { call, caller, wide, .. }: Quick, address: usize, size: usize) -> Option<usize> {
    let state = &mut *Occupied::own(caller.sp)?;
    let old = Local::approach(address)?;
    let stack = state.stacks.capture_quickly(wide, caller);
    let intact = state.heap.inspect(wide, old, Family::Malloc).filter(|_| size != 0)?;
    let request = Request { size, alignment: MINIMUM_ALIGNMENT, family: Family::Malloc, stack, zeroed: false };
    let block = if state.heap.can_resize(intact.slot(), &request) {
        if trial::is_active() || !state.heap.resize(intact.slot(), &request) {
            return None;
        }
        address
    } else {
        let block = state.try_allocate(wide, size, Family::Malloc, stack)?;
        // SAFETY: two different live blocks, each at least this large.
        unsafe { (block as *mut u8).copy_from_nonoverlapping(address as *const u8, intact.size().min(size)) };
        if !state.heap.free_quickly(intact, stack) {
            state.discard(block);
            return None;
        }
        block
    };
    state.log_quickly(call, Operation::Reallocate, stack as usize, [block, address, size]);
    Some(block)
}

fn obtain(context: &mut Context, request: &Request, capacity: usize) -> Option<Slot> {
    context.set_allocating(request.stack);
    let edge = trial::edge(context, request).or_else(|| guard_sites::edge(context, request.stack));
    let slot = context.allocate(request, capacity, edge)?;
    trial::fill(context, slot, request, 0);
    Some(slot)
}

/// Ends a slow path: reports what the heap came across, and carries out `--on-error abort`.
fn conclude(mut context: Context, had_finding: bool) {
    context.set_allocating(0);
    if stores::report_reused(&mut context) | had_finding {
        findings::order_among_threads(&mut context);
        drop(context);
        stores::abort_if_asked();
    }
}

/// Returns 0 on failure. The request's stack is filled in.
pub fn allocate(call: &'static Call, caller: Registers, request: Request) -> usize {
    let Some(mut context) = lifecycle::enter(caller) else { return 0 };
    let request = Request { stack: context.stack(), ..request };
    let block = obtain(&mut context, &request, request.size).map_or(0, Slot::start);
    context.log_quickly(call, Operation::Allocate, request.stack as usize, [block, 0, request.size]);
    conclude(context, false);
    block
}

/// Another thread has freed the block since it was judged. Judging it again makes that a double free.
struct LostRace;

/// Judges a release, and checks the zones of a block that passes. Also says whether there was a finding.
fn judge(context: &mut Context, release: &Release) -> (Verdict, bool) {
    match frees::judge(context, release) {
        (Verdict::Ours(slot), had_finding) => (Verdict::Ours(slot), stores::check_block(context, slot) | had_finding),
        other => other,
    }
}

/// Returns false if the block is another allocator's.
pub fn free(call: &'static Call, caller: Registers, address: usize, claim: Claim) -> bool {
    if address == 0 {
        return true;
    }
    let Some(mut context) = lifecycle::enter(caller) else { return true };
    let release = Release { call, address, claim, stack: context.stack() };
    let (freed, had_finding) = loop {
        match judge(&mut context, &release) {
            (Verdict::Ours(slot), had_finding) => {
                let is_early = queued::check_free(&mut context, slot, release.stack);
                if context.heap.mark_freed(slot, release.stack) {
                    if is_early {
                        slot.excuse();
                    }
                    break (Some(slot), had_finding | is_early);
                }
            }
            (_, true) => break (None, true),
            (verdict, false) => return !matches!(verdict, Verdict::Foreign),
        }
    };
    if freed.is_some_and(|slot| slot.span.kind == Kind::Large) {
        context.events.expect_delay();
    }
    context.log_quickly(call, Operation::Free, release.stack as usize, [address, 0, claim.size.unwrap_or(0)]);
    if let Some(slot) = freed {
        context.hold(slot, true);
    }
    conclude(context, had_finding);
    true
}

/// One call of `realloc`.
struct Resize {
    release: Release,
    request: Request,
}

impl Resize {
    fn log(&self, context: &mut Context, block: usize) -> usize {
        let values = [block, self.release.address, self.request.size];
        context.log_quickly(self.release.call, Operation::Reallocate, self.request.stack as usize, values);
        block
    }

    fn in_place(&self, context: &mut Context, slot: Slot) -> Result<usize, LostRace> {
        // Any thread may resize a large block, so the event gets an epoch of its own.
        let (is_large, old_size) = (slot.span.kind == Kind::Large, slot.size());
        if is_large {
            context.events.fence();
        }
        if !context.heap.resize(slot, &self.request) {
            return Err(LostRace);
        }
        trial::fill(context, slot, &self.request, old_size);
        self.log(context, slot.start());
        if is_large {
            context.events.fence();
        }
        Ok(slot.start())
    }

    fn elsewhere(&self, context: &mut Context, old: Slot) -> Result<usize, LostRace> {
        // A block that grows will grow again.
        let (size, old_size) = (self.request.size, old.size());
        let capacity = if size > old_size { size.saturating_add(size / 4) } else { size };
        context.set_allocating(self.request.stack);
        if !guard_sites::is_active()
            && let Some(new) = context.relocate(old, &self.request, capacity)
        {
            trial::fill(context, new, &self.request, old_size);
            self.log(context, new.start());
            context.hold(old, false);
            return Ok(new.start());
        }
        let Some(new) = obtain(context, &self.request, capacity) else { return Ok(self.log(context, 0)) };
        new.copy_from(old);
        if !context.heap.mark_freed(old, self.request.stack) {
            context.discard(new.start());
            return Err(LostRace);
        }
        self.log(context, new.start());
        context.hold(old, true);
        Ok(new.start())
    }

    /// The program gets a block of the size that it wanted, without the content that it cannot have.
    fn afresh(&self, context: &mut Context) -> usize {
        let new = obtain(context, &Request { zeroed: true, ..self.request }, self.request.size);
        self.log(context, new.map_or(0, Slot::start))
    }
}

/// Resizes a block to a size other than 0. Returns 0 on failure, and `None` if the block is another allocator's.
pub fn reallocate(call: &'static Call, caller: Registers, address: usize, size: usize) -> Option<usize> {
    let Some(mut context) = lifecycle::enter(caller) else { return Some(0) };
    let (stack, family) = (context.stack(), Family::Malloc);
    let resize = Resize {
        release: Release { call, address, claim: Claim::of(family), stack },
        request: Request { size, alignment: MINIMUM_ALIGNMENT, family, stack, zeroed: false },
    };
    loop {
        let (verdict, mut had_finding) = judge(&mut context, &resize.release);
        let outcome = match verdict {
            Verdict::Ours(old) if context.heap.can_resize(old, &resize.request) => resize.in_place(&mut context, old),
            Verdict::Ours(old) => {
                let is_early = queued::check_free(&mut context, old, stack);
                had_finding |= is_early;
                resize.elsewhere(&mut context, old).inspect(|_| {
                    if is_early {
                        old.excuse();
                    }
                })
            }
            Verdict::Bad => Ok(resize.afresh(&mut context)),
            Verdict::Foreign => return None,
        };
        if let Ok(block) = outcome {
            conclude(context, had_finding);
            return Some(block);
        }
    }
}
