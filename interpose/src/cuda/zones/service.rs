//! Carries out services.

#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use cutrace_format::event::CudaAction;

use super::context::PRIVATE;
use super::history::Sweep;
use super::plan::{Planner, Service, ServiceRequest};
use super::protocol::{Header, SWEEP_HOST_VISIBLE};
use super::{CheckedStream, damage, staging};
use crate::cuda::memory::block::{Backing, Block};
use crate::cuda::memory::guard;
use crate::cuda::site::{Name, Site};
use crate::cuda::types::{Handle, NOT_READY, SUCCESS, Status};
use crate::cuda::{driver, fault, profiler, state};
use crate::sys::lock::Lock;

/// How long the end of a process or context waits for kernels, which may never end.
pub const PATIENCE: Duration = Duration::from_secs(2);

/// Runs a service on the program's stream without waiting, and returns its ticket.
pub fn run(stream: CheckedStream, request: ServiceRequest) -> Option<u64> {
    stream.within(|| {
        let (service, result) = issue(stream, request)?;
        // If the service did not start, the zones are still being watched and must stay ours.
        if result.is_ok() && !service.evicted.is_empty() {
            // A free on any stream would spoil a capture that another one is in.
            driver::relaxed(|| {
                for block in &service.evicted {
                    log_release(block);
                    let _ = driver::free_on(block.base, stream.handle);
                }
            });
        }
        Some(service.ticket)
    })
}

/// Runs a service on cutrace's own stream, waits for it, and reports what it saw.
pub fn settle(context: Handle, request: ServiceRequest) {
    let patience = (request.sweep == Sweep::All).then_some(PATIENCE);
    settle_within(context, request, patience);
}

/// The same, for a call that cannot wait for ever. Returns whether the service has ended.
pub fn settle_within(context: Handle, request: ServiceRequest, patience: Option<Duration>) -> bool {
    let Some(stream) = CheckedStream::private(context) else { return false };
    let ended = driver::aside(context, || {
        let Some((service, issued)) = issue(stream, request) else { return Ok(()) };
        issued?;
        match patience {
            Some(patience) => wait_a_while(stream.handle, patience)?,
            None => driver::synchronize(stream.handle)?,
        }
        service.evicted.iter().for_each(|block| release(block, stream.handle));
        Ok(())
    });
    if let Err(status) = ended {
        driver::within(context, || fault::notice(status));
    }
    report_damage(context);
    ended.is_ok()
}

pub fn wait_a_while(stream: Handle, patience: Duration) -> Result<(), Status> {
    let began = Instant::now();
    loop {
        match driver::query(stream) {
            Err(NOT_READY) if began.elapsed() < patience => std::thread::yield_now(),
            result => return result,
        }
    }
}

pub fn report_damage(context: Handle) {
    let findings =
        state::with(|state| state.parts(context).map(|(context, table)| damage::collect(context, table, false)));
    damage::announce(findings.unwrap_or_default());
}

fn issue(stream: CheckedStream, request: ServiceRequest) -> Option<(Service, Result<(), Status>)> {
    // Copies have no table to tell them that a block is gone, so they are queued in the order planned.
    static COPYING: Lock<()> = Lock::new(());
    let turn = if profiler::copies_expected() { Some(COPYING.lock()?) } else { None };
    let profiled = turn.as_ref().map(|_| profiler::is_active());
    let (findings, service) = state::with(|state| {
        let ticket = state.tick();
        let (context, table) = state.parts(stream.context)?;
        let findings = damage::collect(context, table, false);
        Some((findings, Planner { context, table, timeline: stream.timeline, ticket, profiled }.plan(request)))
    })?;
    damage::announce(findings);
    let service = service?;
    let result = if service.by_copies { staging::carry_out(&service, stream) } else { launch(&service, stream) };
    Some((service, result))
}

fn launch(service: &Service, stream: CheckedStream) -> Result<(), Status> {
    let Service { checker, ticket, entries, .. } = service;
    let flags = if service.sweep == Sweep::All { SWEEP_HOST_VISIBLE } else { 0 };
    let header =
        Header { ticket: *ticket, timeline: stream.timeline as u32, entries: *entries, flags, ..Header::default() };
    if service.rebuilds {
        debug_assert_eq!(stream.timeline, PRIVATE);
        checker.clear_table()?;
    }
    checker.launch(stream.handle, header, service.visits.iter().map(|visit| visit.order))?;
    // No other timeline may sweep the table until it is true again.
    if service.rebuilds { driver::synchronize(stream.handle) } else { Ok(()) }
}

fn log_release(block: &Block) {
    static NAME: Name = Name::new("cuMemFree");
    let site = Site { name: &NAME, stack: block.freed.unwrap_or(0), stream: 0 };
    site.log(block.device, SUCCESS, CudaAction::Released { address: block.start() });
}

/// Gives back a block that nothing on the device uses or watches any more.
fn release(block: &Block, stream: Handle) {
    log_release(block);
    crate::cuda::memory::unclaim(block);
    let _ = match block.backing {
        Backing::Pinned => driver::free_host(block.base),
        Backing::Guarded => guard::unmap_and_keep(block),
        // A pool counts a block as unused only once a wait has followed its free.
        Backing::Pool => driver::free_on(block.base, stream).and_then(|()| driver::synchronize(stream)),
        Backing::Plain | Backing::Managed | Backing::Spacer => driver::free(block.base),
    };
}
