//! Allocating, freeing and resizing, as the malloc family and C++'s operators need them.

use cutrace_format::event::Operation;

use super::quick::Quick;
use crate::arch::Registers;
use crate::check::frees::{self, Release, Verdict};
use crate::check::{guard_sites, stores};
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
    let intact = state.heap.inspect(wide, slot, address, family)?;
    if size.is_some_and(|size| size != intact.size()) {
        return None;
    }
    state.heap.free_quickly(intact, stack);
    state.log_quickly(call, Operation::Free, stack as usize, [address, 0, size.unwrap_or(0)]);
    Some(0)
}

/// The fast path of a realloc from one small size to another.
#[inline(always)]
pub fn try_reallocate(Quick { call, caller, wide, .. }: Quick, address: usize, size: usize) -> Option<usize> {
    let state = &mut *Occupied::own(caller.sp)?;
    let old = Local::approach(address)?;
    let stack = state.stacks.capture_quickly(wide, caller);
    let intact = state.heap.inspect(wide, old, address, Family::Malloc).filter(|_| size != 0)?;
    let block = if state.heap.can_resize(old, size) {
        state
            .heap
            .resize(old, &Request { size, alignment: MINIMUM_ALIGNMENT, family: Family::Malloc, stack, zeroed: false });
        address
    } else {
        let block = state.try_allocate(wide, size, Family::Malloc, stack)?;
        // SAFETY: two different live blocks, each at least this large.
        unsafe { (block as *mut u8).copy_from_nonoverlapping(address as *const u8, intact.size().min(size)) };
        state.heap.free_quickly(intact, stack);
        block
    };
    state.log_quickly(call, Operation::Reallocate, stack as usize, [block, address, size]);
    Some(block)
}

fn obtain(context: &mut Context, request: &Request, capacity: usize) -> Option<Slot> {
    let edge = guard_sites::edge(context, request.stack);
    context.allocate(request, capacity, edge)
}

/// Ends a slow path: reports what the heap came across, and carries out `--on-error abort`.
fn conclude(mut context: Context, had_finding: bool) {
    if stores::report_reused(&mut context) | had_finding {
        context.events.fence();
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

/// Returns false if the block is another allocator's.
pub fn free(call: &'static Call, caller: Registers, address: usize, family: Family, size: Option<usize>) -> bool {
    let Some(mut context) = (address != 0).then(|| lifecycle::enter(caller)).flatten() else { return true };
    let stack = context.stack();
    let (verdict, mut had_finding) = frees::judge(&mut context, &Release { call, address, family, size, stack });
    if let Verdict::Ours(slot) = verdict {
        had_finding |= stores::check_block(&mut context, slot);
    } else if !had_finding {
        return !matches!(verdict, Verdict::Foreign);
    }
    let state = &mut *context;
    if matches!(verdict, Verdict::Ours(slot) if slot.span.kind == Kind::Large) {
        state.events.expect_delay();
    }
    state.log_quickly(call, Operation::Free, stack as usize, [address, 0, size.unwrap_or(0)]);
    if let Verdict::Ours(slot) = verdict {
        state.free(slot, stack);
    }
    conclude(context, had_finding);
    true
}

/// Moves a block's content to a new one.
fn relocate(context: &mut Context, old: Slot, request: &Request) -> Option<Slot> {
    // A block that grows will grow again.
    let capacity = if request.size > old.size() { request.size.saturating_add(request.size / 4) } else { request.size };
    let remapped = if guard_sites::is_active() { None } else { context.relocate(old, request, capacity) };
    remapped.or_else(|| {
        let new = obtain(context, request, capacity)?;
        // SAFETY: two different live blocks, each at least this large.
        unsafe {
            (new.start() as *mut u8).copy_from_nonoverlapping(old.start() as *const u8, old.size().min(request.size))
        };
        Some(new)
    })
}

/// Resizes a block to a size other than 0. Returns 0 on failure, and `None` if the block is another allocator's.
pub fn reallocate(call: &'static Call, caller: Registers, address: usize, size: usize) -> Option<usize> {
    let Some(mut context) = lifecycle::enter(caller) else { return Some(0) };
    let request =
        Request { size, alignment: MINIMUM_ALIGNMENT, family: Family::Malloc, stack: context.stack(), zeroed: false };
    let log = |context: &mut Context, block| {
        context.log_quickly(call, Operation::Reallocate, request.stack as usize, [block, address, size])
    };
    let release = Release { call, address, family: Family::Malloc, size: None, stack: request.stack };
    let (old, had_finding) = match frees::judge(&mut context, &release) {
        (Verdict::Ours(slot), had_finding) => (slot, stores::check_block(&mut context, slot) | had_finding),
        (Verdict::Foreign, _) => return None,
        // The program gets a block of the size that it wanted, without the content that it cannot have.
        (Verdict::Bad, had_finding) => {
            let block = obtain(&mut context, &Request { zeroed: true, ..request }, size).map_or(0, Slot::start);
            log(&mut context, block);
            conclude(context, had_finding);
            return Some(block);
        }
    };
    let block = if context.heap.can_resize(old, size) {
        // Any thread may resize a large block, so the event gets an epoch of its own.
        let fence = |context: &mut Context| (old.span.kind == Kind::Large).then(|| context.events.fence());
        fence(&mut context);
        context.heap.resize(old, &request);
        log(&mut context, address);
        fence(&mut context);
        address
    } else {
        let block = relocate(&mut context, old, &request).map_or(0, Slot::start);
        log(&mut context, block);
        if block != 0 {
            context.free(old, request.stack);
        }
        block
    };
    conclude(context, had_finding);
    Some(block)
}
