//! Does the checker kernel's work with copies, which a profiler does not count as launches.

#![forbid(unsafe_code)]

use super::CheckedStream;
use super::checker::DeviceChecker;
use super::context::PRIVATE;
use super::plan::Service;
use super::protocol::{Damage, FRONT_BYTES, LONGEST_TAIL, Order, PATTERN, POISON_BYTES, Phase, TIMELINES, Zone};
use crate::cuda::memory::block::{Backing, Block, Point};
use crate::cuda::types::Status;

pub const CELLS: usize = 448;
/// Room for one block's three zones.
pub const CELL_BYTES: usize = (FRONT_BYTES + POISON_BYTES + LONGEST_TAIL) as usize;

/// A block's zones on their way to a cell.
struct Snapshot {
    cell: usize,
    block: Order,
    timeline: usize,
    ticket: u64,
    /// Each timeline's last finished ticket before the copy began.
    done: Vec<u64>,
}

pub struct Staging {
    free_cells: Vec<usize>,
    snapshots: Vec<Snapshot>,
}

impl Default for Staging {
    fn default() -> Self {
        Self { free_cells: (0..CELLS).collect(), snapshots: Vec::new() }
    }
}

/// The zones that a block has in a phase, and where each lies in a cell.
fn zones_in(phase: Phase) -> impl Iterator<Item = (Zone, u64)> {
    let all = [(Zone::Front, 0), (Zone::Tail, FRONT_BYTES), (Zone::Body, FRONT_BYTES + LONGEST_TAIL)];
    all.into_iter().take(match phase {
        Phase::Bare | Phase::Dead => 0,
        Phase::Armed => 2,
        Phase::Poisoned => 3,
    })
}

impl Staging {
    /// Whether a copy on `timeline` is safe. A pool's memory is another block's before its allocation and
    /// after its free, and a copy from pinned memory to pinned memory would make the host wait.
    pub fn may_touch(block: &Block, timeline: usize, is_in_order: bool) -> bool {
        is_in_order
            && match block.backing {
                // The driver makes that copy on the CPU, which a guard page would stop.
                Backing::Pinned => timeline == PRIVATE && block.pages.is_none(),
                Backing::Pool => timeline == PRIVATE || block.since.timeline == Some(timeline),
                Backing::Plain | Backing::Managed | Backing::Guarded | Backing::Spacer => true,
            }
    }

    pub fn is_empty(&self) -> bool {
        self.snapshots.is_empty()
    }

    pub fn reserve(&mut self, block: Order, at: Point, checker: &DeviceChecker) -> Option<usize> {
        let (cell, timeline) = (self.free_cells.pop()?, at.timeline?);
        let done =
            (0..TIMELINES).map(|other| if other == timeline { at.clock - 1 } else { checker.done(other) }).collect();
        self.snapshots.push(Snapshot { cell, block, timeline, ticket: at.clock, done });
        Some(cell)
    }

    /// Looks at the copies that have arrived.
    pub fn examine(&mut self, checker: &DeviceChecker) -> Vec<Damage> {
        let (mut found, mut cell) = (Vec::new(), Vec::new());
        for snapshot in self.snapshots.extract_if(.., |snapshot| checker.done(snapshot.timeline) >= snapshot.ticket) {
            checker.read_cell(snapshot.cell, &mut cell);
            for (zone, offset) in zones_in(snapshot.block.phase()) {
                let span = snapshot.block.span(zone);
                let bytes = &cell[offset as usize..][..(span.end - span.start) as usize];
                let Some((low, high, checksum)) = changes(bytes) else { continue };
                found.push(Damage {
                    generation: snapshot.block.generation(),
                    start: snapshot.block.start,
                    zone,
                    low: span.start + low,
                    high: span.start + high,
                    checksum,
                    timeline: snapshot.timeline,
                    ticket: snapshot.ticket,
                    done: snapshot.done.clone(),
                    done_is_exact: false,
                });
            }
            self.free_cells.push(snapshot.cell);
        }
        found
    }
}

/// The first and last changed byte, and the checksum that the kernel would give.
fn changes(bytes: &[u8]) -> Option<(u64, u64, u32)> {
    if bytes.iter().fold(0, |any, byte| any | byte ^ PATTERN) == 0 {
        return None;
    }
    let low = bytes.iter().position(|byte| *byte != PATTERN)?;
    let high = bytes.iter().rposition(|byte| *byte != PATTERN)?;
    let weighted = (0u32..).zip(bytes).map(|(at, byte)| u32::from(byte ^ PATTERN) * (at * 514 + 1));
    Some((low as u64, high as u64, weighted.fold(0, u32::wrapping_add)))
}

pub fn carry_out(service: &Service, stream: CheckedStream) -> Result<(), Status> {
    let checker = &service.checker;
    for visit in &service.visits {
        for (zone, offset) in zones_in(visit.had) {
            let span = visit.order.span(zone);
            if let Some(cell) = visit.cell.filter(|_| !span.is_empty()) {
                checker.fetch(span, cell, offset, stream.handle)?;
            }
        }
        for (zone, _) in zones_in(visit.order.phase()).skip(zones_in(visit.had).count()) {
            let span = visit.order.span(zone);
            if !span.is_empty() {
                checker.fill(span, stream.handle)?;
            }
        }
    }
    checker.end_ticket(stream.handle, stream.timeline, service.ticket)
}
