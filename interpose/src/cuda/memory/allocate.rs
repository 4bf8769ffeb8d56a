//! Allocations: the program gets its block, and the driver is asked for the zones as well.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::event::CudaAction;
use cutrace_format::finding::Region;

use super::block::{Backing, Block, Layout, Point, SMALL_GRANULE};
use super::{guard, quarantine};
use crate::cuda::host::{is_guarded_site, options};
use crate::cuda::site::{Site, caveat};
use crate::cuda::types::*;
use crate::cuda::zones::checker::fill_on_host;
use crate::cuda::zones::plan::ServiceRequest;
use crate::cuda::zones::protocol::{FRONT_BYTES, Phase, Zone};
use crate::cuda::zones::{CheckedStream, service, setup};
use crate::cuda::{driver, frameworks, state, sync};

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

/// `real` allocates a number of bytes and puts the address in `out`.
pub fn linear(site: Site, backing: Backing, out: Out, size: u64, real: impl Fn(u64) -> Status) -> Status {
    let Some(out) = out.filter(|_| size != 0) else { return real(size) };
    let owner = match backing {
        // A graph's allocations come and go with its launches, and are left alone.
        Backing::Pool if !driver::executes(site.stream) => return real(size),
        Backing::Pool => CheckedStream::prepare(site.stream).map_or_else(Owner::default, Owner::from),
        _ => Owner::of_thread(),
    };
    let can_pad = owner.context != 0 && size < LARGEST && (backing != Backing::Managed || is_concurrent(owner));
    let padded = can_pad.then(|| Layout::of(backing, size, POOLS_ARE_SHARED.load(Relaxed)));
    let attempt = |layout: Layout| check(real(layout.padded)).map(|()| (out.get(), layout));
    let placed =
        place(site, owner, backing, size, padded.map(|layout| move || attempt(layout)), || attempt(Layout::bare(size)));
    finish(site, owner, backing, out, size, placed)
}

/// `real` allocates a number of rows, and puts the address and the pitch in `out` and `pitch`.
pub fn pitched(site: Site, (out, pitch): (Out, Out), width: u64, rows: u64, real: impl Fn(u64) -> Status) -> Status {
    let usual_pitch = width.checked_next_multiple_of(SMALL_GRANULE);
    let size = usual_pitch.and_then(|pitch| pitch.checked_mul(rows)).filter(|size| (1..LARGEST).contains(size));
    let (Some(out), Some(pitch), Some(usual_pitch), Some(size)) = (out, pitch, usual_pitch, size) else {
        return real(rows);
    };
    let owner = Owner::of_thread();
    // A guarded block does not come from the driver, which otherwise replaces this.
    pitch.set(usual_pitch);
    let attempt = |extra: u64| {
        check(real(rows + extra))?;
        Ok((out.get(), Layout::with_apron(pitch.get() * rows, pitch.get() * (rows + extra))))
    };
    let extra = (Layout::tail_for(size) + FRONT_BYTES).div_ceil(usual_pitch);
    let padded = (owner.context != 0).then_some(|| attempt(extra));
    let placed = place(site, owner, Backing::Plain, size, padded, || attempt(0));
    finish(site, owner, Backing::Plain, out, pitch.get() * rows, placed)
}

type Attempt = Result<(u64, Layout), Status>;

/// Gets the memory. Neither the quarantine nor the zones may be why the program runs out of it.
fn place(
    site: Site,
    owner: Owner,
    backing: Backing,
    size: u64,
    padded: Option<impl Fn() -> Attempt>,
    bare: impl Fn() -> Attempt,
) -> Result<(u64, Layout, Backing), Status> {
    let wants_guard = match backing {
        Backing::Plain => true,
        Backing::Pool => !POOLS_ARE_CHOSEN.load(Relaxed),
        _ => false,
    };
    if wants_guard && padded.is_some() && (options().guard || is_guarded_site(site.stack)) {
        // Guarded blocks that were freed on a stream can be unmapped only once it has passed the free.
        if backing == Backing::Pool
            && state::with(|state| state.context(owner.context)?.held.is_overfull().then_some(())).is_some()
        {
            service::settle(owner.context, ServiceRequest::default());
        }
        match driver::aside(owner.context, || guard::map(owner.device.into(), size)) {
            Some((base, layout)) => return Ok((base, layout, Backing::Guarded)),
            None => caveat("Some device blocks were not guarded: each guarded one takes at least 2 MiB of the device."),
        }
    }
    let first_choice = || padded.as_ref().map_or_else(&bare, |padded| padded());
    let mut result = first_choice();
    if result == Err(OUT_OF_MEMORY)
        && sync::contexts().into_iter().filter(|context| quarantine::empty(*context)).count() > 0
    {
        result = first_choice();
    }
    if padded.is_some() && matches!(result, Err(OUT_OF_MEMORY | INVALID_VALUE)) {
        result = bare().inspect(|_| caveat("Some CUDA blocks have no zones, because memory ran short."));
    }
    result.map(|(base, layout)| (base, layout, backing))
}

fn finish(
    site: Site,
    owner: Owner,
    asked: Backing,
    out: &Cell<u64>,
    size: u64,
    placed: Result<(u64, Layout, Backing), Status>,
) -> Status {
    let mut block = Block {
        size,
        backing: asked,
        context: owner.context,
        device: owner.device,
        allocated: site.stack,
        ..Block::default()
    };
    let log = |status, address, region| site.log(owner.device, status, CudaAction::Allocate { address, size, region });
    let region = block.region();
    match placed {
        Ok(placed) => (block.base, block.layout, block.backing) = placed,
        Err(status) => {
            log(status, 0, region);
            return status;
        }
    }
    if block.backing == Backing::Pool && POOLS_ARE_CHOSEN.load(Relaxed) && !is_on_device(block.base, owner.device) {
        block.context = 0;
    }
    block.segment = region == Region::Device && asked == Backing::Plain && frameworks::notice_segment(size);
    block.outlives_context = asked == Backing::Pool;
    block.prefilled = block.host_visible() && block.layout.has_zones();
    if block.prefilled {
        [Zone::Front, Zone::Tail].into_iter().for_each(|zone| fill_on_host(block.order(Phase::Armed).span(zone)));
    }
    out.set(block.start());
    let timeline = owner.timeline.filter(|_| block.backing == Backing::Pool && block.context != 0);
    enter(block, timeline);
    log(SUCCESS, out.get(), region);
    SUCCESS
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
    stale.iter().flatten().for_each(super::unclaim);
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
