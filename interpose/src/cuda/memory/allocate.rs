//! Allocations: the program gets its block, and the driver is asked for the zones as well.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::event::CudaAction;

use super::block::{Backing, Block, Layout, Point, SMALL_GRANULE};
use super::pinned::HostAllocator;
use super::{fill, guard, quarantine};
use crate::cuda::host::guarded_edge;
use crate::cuda::site::{Site, caveat};
use crate::cuda::types::*;
use crate::cuda::zones::plan::ServiceRequest;
use crate::cuda::zones::protocol::FRONT_BYTES;
use crate::cuda::zones::{CheckedStream, service, setup};
use crate::cuda::{driver, frameworks, profiler, shortage, state};

/// Larger requests can only fail, and would overflow the arithmetic.
const LARGEST: u64 = 1 << 56;

static POOLS_ARE_SHARED: AtomicBool = AtomicBool::new(false);
static POOLS_ARE_CHOSEN: AtomicBool = AtomicBool::new(false);

/// An importer of a pool's block gets the allocation's start, so from now on the block must lie there.
pub fn note_pool(properties: Option<&PoolProperties>) {
    POOLS_ARE_SHARED.fetch_or(properties.is_some_and(|properties| properties.handle_types != 0), Relaxed);
    note_choice_of_pool();
}

/// A pool of the program's choice may be on the host or on another device.
pub fn note_choice_of_pool() {
    POOLS_ARE_CHOSEN.store(true, Relaxed);
}

/// Where a block is being allocated.
#[derive(Clone, Copy, Default)]
struct Owner {
    /// 0 where zones cannot be checked.
    context: Handle,
    device: u16,
    timeline: Option<usize>,
}

impl Owner {
    fn of_thread() -> Self {
        let context = setup::current().inspect(|context| setup::prepare(*context));
        context.and_then(CheckedStream::private).map_or_else(Self::default, |own| Self { timeline: None, ..own.into() })
    }
}

impl From<CheckedStream> for Owner {
    fn from(stream: CheckedStream) -> Self {
        Self { context: stream.context, device: stream.device, timeline: Some(stream.timeline) }
    }
}

/// A new allocation with a block placed in it, or the driver's error.
type Attempt = Result<Block, Status>;

/// What the program asked for.
#[derive(Clone, Copy)]
struct AllocationRequest {
    site: Site,
    owner: Owner,
    backing: Backing,
    size: u64,
}

impl AllocationRequest {
    fn can_pad(&self) -> bool {
        let is_allowed = self.backing != Backing::Managed || is_concurrent(self.owner);
        self.owner.context != 0 && self.size < LARGEST && is_allowed
    }

    fn padded_layout(&self) -> Layout {
        Layout::of(self.backing, self.size, POOLS_ARE_SHARED.load(Relaxed))
    }

    fn block_at(&self, base: u64, layout: Layout) -> Block {
        Block { base, layout, size: self.size, backing: self.backing, ..Block::default() }
    }
}

/// `real` allocates a number of bytes on the device, and puts the address in `out`.
pub fn on_device(site: Site, backing: Backing, out: Out, size: u64, real: impl Fn(u64) -> Status) -> Status {
    let Some(out) = out.filter(|_| size != 0) else { return real(size) };
    let owner = match backing {
        // A graph's allocations come and go with its launches, and are left alone.
        Backing::Pool if !driver::executes(site.stream) => return real(size),
        Backing::Pool => CheckedStream::prepare(site.stream).map_or_else(Owner::default, Owner::from),
        _ => Owner::of_thread(),
    };
    let request = AllocationRequest { site, owner, backing, size };
    let attempt = |layout: Layout| check(real(layout.padded)).map(|()| request.block_at(out.get(), layout));
    let obtained = match guarded_on_device(request) {
        Some(block) => Ok(block),
        None => obtain(request, || attempt(request.padded_layout()), || attempt(Layout::bare(size))),
    };
    finish(request, out, obtained)
}

pub fn host_visible(site: Site, allocator: HostAllocator, size: u64) -> Status {
    let request = AllocationRequest { site, owner: Owner::of_thread(), backing: allocator.backing, size };
    // Under a profiler it is the CPU that copies a pinned block's zones.
    let edge = guarded_edge(site.stack).filter(|_| request.backing == Backing::Pinned && !profiler::is_active());
    let padded = || match edge {
        Some(edge) => allocator.allocate_guarded(size, edge),
        None => allocator.allocate(size, request.padded_layout()),
    };
    let obtained = obtain(request, padded, || allocator.allocate(size, Layout::bare(size)));
    if guarded_edge(site.stack).is_some() && obtained.as_ref().is_ok_and(|block| block.pages.is_none()) {
        caveat(match request.backing {
            Backing::Pinned => "Some pinned blocks were not guarded: a profiler ran, or the kernel refused.",
            _ => "Managed blocks cannot be guarded, so only their zones were checked.",
        });
    }
    finish(request, allocator.out(), obtained)
}

/// `real` allocates a number of rows, and puts the address and the pitch in `out` and `pitch`.
pub fn pitched(site: Site, (out, pitch): (Out, Out), width: u64, rows: u64, real: impl Fn(u64) -> Status) -> Status {
    let usual_pitch = width.checked_next_multiple_of(SMALL_GRANULE);
    let size = usual_pitch.and_then(|pitch| pitch.checked_mul(rows)).filter(|size| (1..LARGEST).contains(size));
    let (Some(out), Some(pitch), Some(usual_pitch), Some(size)) = (out, pitch, usual_pitch, size) else {
        return real(rows);
    };
    let request = AllocationRequest { site, owner: Owner::of_thread(), backing: Backing::Plain, size };
    if let Some(block) = guarded_on_device(request) {
        pitch.set(usual_pitch);
        return finish(request, out, Ok(block));
    }
    let attempt = |extra_rows: u64| {
        check(real(rows + extra_rows))?;
        let (size, padded) = (pitch.get() * rows, pitch.get() * (rows + extra_rows));
        Ok(Block { size, ..request.block_at(out.get(), Layout::with_apron(size, padded)) })
    };
    let extra_rows = (Layout::tail_for(size) + FRONT_BYTES).div_ceil(usual_pitch);
    finish(request, out, obtain(request, || attempt(extra_rows), || attempt(0)))
}

fn guarded_on_device(request: AllocationRequest) -> Option<Block> {
    let Owner { context, device, .. } = request.owner;
    guarded_edge(request.site.stack)?;
    if !request.can_pad() || request.backing == Backing::Pool && POOLS_ARE_CHOSEN.load(Relaxed) {
        return None;
    }
    // Guarded blocks that were freed on a stream can be unmapped only once it has passed the free.
    if request.backing == Backing::Pool && state::with(|state| Some(state.context(context)?.held.is_overfull()))? {
        service::settle(context, ServiceRequest::default());
    }
    let Some((base, layout)) = driver::aside(context, || guard::map(device.into(), request.size)) else {
        caveat("Some device blocks were not guarded: each guarded one takes at least 2 MiB of the device.");
        return None;
    };
    Some(Block { backing: Backing::Guarded, ..request.block_at(base, layout) })
}

/// Gets the memory. Neither the quarantine nor the zones may be why the program runs out of it.
fn obtain(request: AllocationRequest, padded: impl Fn() -> Attempt, bare: impl Fn() -> Attempt) -> Attempt {
    let can_pad = request.can_pad();
    let first_choice = || if can_pad { padded() } else { bare() };
    let mut result = first_choice();
    if matches!(result, Err(OUT_OF_MEMORY)) && quarantine::make_room(request.backing, request.size) {
        result = first_choice();
    }
    if can_pad && matches!(result, Err(OUT_OF_MEMORY | INVALID_VALUE)) {
        result = bare().inspect(|_| caveat("Some CUDA blocks have no zones, because memory ran short."));
    }
    result
}

fn finish(request: AllocationRequest, out: &Cell<u64>, obtained: Attempt) -> Status {
    let AllocationRequest { site, owner, backing: asked, .. } = request;
    let log = |status, address, size| {
        site.log(owner.device, status, CudaAction::Allocate { address, size, region: asked.region() });
        status
    };
    let mut block = match obtained {
        Ok(block) => Block { context: owner.context, device: owner.device, allocated: site.stack, ..block },
        Err(status) => {
            if status == OUT_OF_MEMORY && !frameworks::announces_shortage(site.stack) {
                shortage::note(site.stack, asked.region(), owner.device, request.size, None);
            }
            return log(status, 0, request.size);
        }
    };
    if block.backing == Backing::Pool && POOLS_ARE_CHOSEN.load(Relaxed) && !is_on_device(block.base, owner.device) {
        block.context = 0;
    }
    block.segment =
        asked == Backing::Plain && frameworks::notice_segment(block.start()..block.bounds().end(), site.stack);
    block.outlives_context = asked == Backing::Pool;
    let (start, size) = (block.start(), block.size);
    let timeline = owner.timeline.filter(|_| block.backing == Backing::Pool && block.context != 0);
    fill::for_trial(&block, site.stream);
    enter(block, timeline);
    out.set(start);
    log(SUCCESS, start, size)
}

fn enter(mut block: Block, timeline: Option<usize>) {
    let claimed = block.clone();
    let stale = state::with(|state| {
        // The driver has ended these in a way that no hook saw.
        let stale = state.table.overlapping(block.base, block.allocation_end());
        let stale: Vec<_> = stale.into_iter().filter_map(|key| state.table.release(key)).collect();
        block.generation = state.tick();
        block.since = Point { timeline, clock: block.generation };
        if let Some(context) =
            state.context(block.context).filter(|_| block.layout.has_zones() || block.backing == Backing::Guarded)
        {
            context.admit(&mut block);
            if block.entry.is_none() {
                caveat("Only 65,000 CUDA blocks at a time have their zones checked.");
            }
        }
        state.table.insert(block);
        Some(stale)
    });
    stale.iter().flatten().for_each(super::unclaim_ended);
    super::claim(&claimed);
}

/// Elsewhere the CPU may not touch managed memory while any kernel runs, the checker included.
fn is_concurrent(owner: Owner) -> bool {
    driver::device_attribute(DEVICE_CONCURRENT_MANAGED_ACCESS, owner.device.into()) == Ok(1)
}

fn is_on_device(address: u64, device: u16) -> bool {
    let wanted =
        [(POINTER_MEMORY_TYPE, MEMORY_DEVICE), (POINTER_IS_MANAGED, 0), (POINTER_DEVICE_ORDINAL, device.into())];
    wanted.into_iter().all(|(attribute, value)| driver::pointer_attribute(attribute, address) == Ok(value.into()))
}
