//! Frees: the bad ones are reported and refused, and the good ones go into quarantine.

#![forbid(unsafe_code)]

use cutrace_format::event::CudaAction;
use cutrace_format::finding::{Detail, Finding, Kind, Outcome};

use super::block::{Backing, Block, Key, Point};
use crate::cuda::host::{host_block, report};
use crate::cuda::site::Site;
use crate::cuda::types::{INVALID_VALUE, NOT_SUPPORTED, OUT_OF_MEMORY, SUCCESS, Status};
use crate::cuda::zones::history::Sweep;
use crate::cuda::zones::plan::ServiceRequest;
use crate::cuda::zones::{CheckedStream, service};
use crate::cuda::{driver, pending, state, sync};

/// Which of the driver's frees was called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FreeCall {
    Device,
    Host,
    OnStream,
}

/// `real` frees an address.
pub fn free(site: Site, call: FreeCall, address: u64, real: impl FnOnce(u64) -> Status) -> Status {
    if address == 0 {
        return real(address);
    }
    let block = state::with(|state| state.table.aimed_at(address, 1).cloned());
    let status = match &block {
        None => free_unknown(site, address, real),
        Some(block) => refuse(site, call, address, block).unwrap_or_else(|| return_block(site, call, block, real)),
    };
    if status != SUCCESS || block.is_none() {
        site.log(block.map_or(0, |block| block.device), status, CudaAction::Free { address });
    }
    status
}

/// A graph's block is unknown too, so the driver decides.
fn free_unknown(site: Site, address: u64, real: impl FnOnce(u64) -> Status) -> Status {
    let status = real(address);
    if status != INVALID_VALUE || state::is_abandoned() {
        return status;
    }
    let gone = state::with(|state| state.table.released_at(address).filter(|block| block.start() == address).cloned());
    let (kind, object, details) = match (host_block(address as usize), gone) {
        (Some(object), _) if object.start == address => {
            (Kind::MismatchedFree, Some(object), vec![Detail::AllocatedWith("malloc".into())])
        }
        (None, Some(block)) => (Kind::DoubleFree, Some(block.object()), Vec::new()),
        (object, _) => (Kind::InvalidFree, object, Vec::new()),
    };
    report(Finding { address: Some(address), object, details, ..site.finding(kind, Outcome::Refused) });
    status
}

/// The function that a programmer would have used for such a block.
fn allocator_of(block: &Block) -> &'static str {
    match block.backing {
        Backing::Pinned => "cudaMallocHost",
        Backing::Managed => "cudaMallocManaged",
        Backing::Pool => "cudaMallocAsync",
        Backing::Guarded if block.outlives_context => "cudaMallocAsync",
        Backing::Plain | Backing::Guarded | Backing::Spacer => "cudaMalloc",
    }
}

/// Reports a free that the driver would refuse, and gives its status.
fn refuse(site: Site, call: FreeCall, address: u64, block: &Block) -> Option<Status> {
    let (kind, status) = match (block.backing, call) {
        _ if address != block.start() => (Kind::InvalidFree, INVALID_VALUE),
        _ if block.freed.is_some() => (Kind::DoubleFree, INVALID_VALUE),
        (Backing::Pinned, FreeCall::Host) => return None,
        (Backing::Pinned, _) => (Kind::MismatchedFree, INVALID_VALUE),
        // A pool that is not on the device may be on the host.
        (Backing::Pool, _) if block.context == 0 => return None,
        (_, FreeCall::Host) => (Kind::MismatchedFree, INVALID_VALUE),
        (Backing::Managed, FreeCall::OnStream) => (Kind::MismatchedFree, NOT_SUPPORTED),
        _ => return None,
    };
    let details = match kind {
        Kind::MismatchedFree => vec![Detail::AllocatedWith(allocator_of(block).into())],
        _ => Vec::new(),
    };
    report(Finding {
        address: Some(address),
        object: Some(block.object()),
        details,
        ..site.finding(kind, Outcome::Refused)
    });
    Some(status)
}

fn return_block(site: Site, call: FreeCall, block: &Block, real: impl FnOnce(u64) -> Status) -> Status {
    let log = || site.log(block.device, SUCCESS, CudaAction::Free { address: block.start() });
    let stream = if call == FreeCall::OnStream { CheckedStream::of(site.stream) } else { None };
    if call != FreeCall::OnStream {
        pending::frees::check_at_once(site, block);
    }
    let has_doubtful_users = stream.is_some_and(|stream| pending::frees::check_on_stream(site, block, stream));
    let is_ordered = match call {
        FreeCall::OnStream => stream.is_some_and(|stream| stream.context == block.context),
        FreeCall::Device | FreeCall::Host => block.entry.is_some() && wait_for_users(block),
    };
    if !is_ordered || block.entry.is_none() || block.exported {
        return free_at_once(site, block, log, real);
    }
    let Some(is_overfull) = hold(site, block.key(), stream) else {
        let freed_meanwhile = state::with(|state| state.table.recall(block.start(), block.generation).cloned());
        return freed_meanwhile.and_then(|block| refuse(site, call, block.start(), &block)).unwrap_or(INVALID_VALUE);
    };
    log();
    match stream {
        // A block is poisoned at once if a kernel on another stream may yet store into it.
        Some(stream) if is_overfull || has_doubtful_users => drop(service::run(stream, ServiceRequest::default())),
        Some(_) => {}
        None if block.backing == Backing::Pool => service::settle(block.context, ServiceRequest::sweep(Sweep::Device)),
        None => service::settle(block.context, ServiceRequest::after_waiting()),
    }
    SUCCESS
}

/// Waits for the work that the driver's free would wait for. A pool's block is taken to be idle.
fn wait_for_users(block: &Block) -> bool {
    let waited = |context| {
        let status = sync::wait_like_a_free(context);
        status == SUCCESS || status == OUT_OF_MEMORY && driver::within(context, driver::synchronize_context).is_ok()
    };
    match block.backing {
        Backing::Pool => true,
        Backing::Pinned | Backing::Managed => sync::contexts().into_iter().all(waited),
        Backing::Plain | Backing::Guarded | Backing::Spacer => waited(block.context),
    }
}

/// Puts a block into quarantine, and says whether that is now overfull.
fn hold(site: Site, key: Key, stream: Option<CheckedStream>) -> Option<bool> {
    state::with(|state| {
        let clock = state.tick();
        state.table.note_change();
        let (context, table) = state.parts(state.table.get(key)?.context)?;
        let block = table.get_mut(key).filter(|block| block.freed.is_none())?;
        (block.freed, block.since) =
            (Some(site.stack), Point { timeline: stream.map(|stream| stream.timeline), clock });
        context.schedule(block);
        if let Some(pages) = &block.pages {
            pages.shut_all();
        }
        let leaves_in_order = stream.is_some() && block.backing != Backing::Guarded;
        let quarantine = if leaves_in_order { &mut context.held_on_streams } else { &mut context.held };
        quarantine.hold(block);
        Some(context.held_on_streams.is_overfull())
    })
}

/// Frees a block that cannot be held back, once the checker has let go of it.
fn free_at_once(site: Site, block: &Block, log: impl FnOnce(), real: impl FnOnce(u64) -> Status) -> Status {
    if block.entry.is_some() {
        service::settle(block.context, ServiceRequest { retire: Some(block.key()), ..ServiceRequest::default() });
    }
    // It leaves the table first, because another thread may get its address as soon as it is freed.
    let Some(mut block) = state::with(|state| {
        state.table.get_mut(block.key())?.freed = Some(site.stack);
        state.table.release(block.key())
    }) else {
        return INVALID_VALUE;
    };
    super::unclaim(&block);
    let status = if block.backing == Backing::Guarded { wait_and_unmap(&block) } else { real(block.base) };
    if status == SUCCESS {
        log();
        site.log(block.device, SUCCESS, CudaAction::Released { address: block.start() });
    } else {
        block.freed = None;
        super::claim(&block);
        state::change(|state| state.table.insert(block));
    }
    status
}

fn wait_and_unmap(block: &Block) -> Status {
    match sync::wait_like_a_free(block.context) {
        SUCCESS => super::guard::destroy(block).err().unwrap_or(SUCCESS),
        status => status,
    }
}
