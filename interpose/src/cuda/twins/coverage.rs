//! Tells the trace how much was checked. The counts live in the file, so they survive any end of the process.

#![forbid(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension::{self, Extension, Tally};
use cutrace_kernels::{Error, Statistics};

use super::gate::NotIdle;
use crate::cuda::types::Status;
use crate::cuda::{frameworks, state};
use crate::trace::records;

/// Why a launch ran the original. It prints as the end of "it was not checked because ...".
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    TurnedOff,
    Profiler,
    Budget,
    NotIdle(NotIdle),
    Ptx(Error),
    Driver(Status),
    UnknownArguments,
    Misfit,
}

impl Obstacle {
    /// Whether another attempt is pointless.
    pub fn lasts(&self) -> bool {
        !matches!(
            self,
            Self::Profiler | Self::Budget | Self::NotIdle(NotIdle::Busy | NotIdle::Capturing) | Self::Misfit
        )
    }
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::TurnedOff => "--check-launches is none, or --sampling is 0",
            Self::Profiler => "a profiler was recording",
            Self::Budget => "compiling it did not fit into --sampling; --check-launches all has no limit",
            Self::NotIdle(NotIdle::Busy) => "the GPU was never idle, which loading a checked copy needs",
            Self::NotIdle(NotIdle::Capturing) => "it was launched only while a graph was being captured",
            Self::NotIdle(NotIdle::OldDriver) => "the driver is older than CUDA 12.5",
            Self::Ptx(Error::Malformed("module")) => "it was linked from something other than PTX, such as LTO IR",
            Self::Ptx(error) => return error.fmt(out),
            Self::Driver(status) => return write!(out, "the driver refused its checked copy with error {status}"),
            Self::UnknownArguments => "the driver does not describe its arguments",
            Self::Misfit => "its checked copy could not be launched in the same way",
        })
    }
}

pub fn note_twin(kernel: u32, statistics: Statistics) {
    let [accesses, traced, unchecked] =
        [statistics.accesses, statistics.traced, statistics.unchecked].map(|n| n as u32);
    records::append_alone(ChunkKind::Definitions, &Extension::Twin { kernel, accesses, traced, unchecked });
}

pub fn note_obstacle(kernel: u32, obstacle: &Obstacle) {
    let lacks_ptx = matches!(obstacle, Obstacle::Ptx(Error::NoPtx | Error::NoSuchKernel | Error::OtherArchitecture(_)));
    records::append_alone(
        ChunkKind::Definitions,
        &Extension::NoTwin { kernel, lacks_ptx, reason: obstacle.to_string() },
    );
    if frameworks::is_vendors_launch() {
        records::append_alone(ChunkKind::Definitions, &Extension::VendorsKernel(kernel));
    }
}

pub struct Counter {
    tally: Tally,
    in_trace: OnceLock<Option<&'static AtomicU64>>,
}

pub static LAUNCHES: Counter = Counter::new(Tally::Launches);
pub static CHECKED_LAUNCHES: Counter = Counter::new(Tally::CheckedLaunches);
pub static GRAPH_LAUNCHES: Counter = Counter::new(Tally::GraphLaunches);
pub static CHECKED_GRAPH_LAUNCHES: Counter = Counter::new(Tally::CheckedGraphLaunches);

impl Counter {
    const fn new(tally: Tally) -> Self {
        Self { tally, in_trace: OnceLock::new() }
    }

    pub fn raise(&self) {
        // A forked child must keep off its parent's file.
        if state::is_abandoned() {
            return;
        }
        // A record's count starts at 1.
        let mut step = 1;
        let count = self.in_trace.get_or_init(|| {
            step = 0;
            let kind = ChunkKind::Essentials;
            records::append_framed(kind, &extension::alone(kind, &Extension::Count(self.tally)))
        });
        count.inspect(|count| _ = count.fetch_add(step, Relaxed));
    }
}
