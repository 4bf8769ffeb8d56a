//! Takes what the twins have seen out of their mailboxes, reports it, and keeps its consequences from being reported too.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::StackId;
use cutrace_format::finding::{Access, Detail, Finding, Launch};
use cutrace_format::options::OnError;
use cutrace_kernels::{Fault, Frame, Stray};

use super::loaded::LoadedTwin;
use super::{Twins, change, verdict, with};
use crate::cuda::host::{options, report_extended};
use crate::cuda::site::caveat;
use crate::cuda::types::Handle;
use crate::sys::lock::Lock;
use crate::sys::spare_stack;

/// Several times what the driver lets a stream queue.
const REMEMBERED: usize = 8192;
const MOST_REPORTED: usize = 4096;

/// Whether any context has a mailbox.
static IS_EXPECTED: AtomicBool = AtomicBool::new(false);

#[derive(Debug, Clone, Copy)]
pub enum LaunchOrigin {
    Stream {
        stack: StackId,
        timeline: usize,
    },
    /// An executable graph, which knows its latest launch.
    Graph(Handle),
    /// The last launch of a graph that no longer has this twin.
    FormerGraph {
        stack: StackId,
    },
}

impl LaunchOrigin {
    pub fn timeline(self) -> Option<usize> {
        match self {
            Self::Stream { timeline, .. } => Some(timeline),
            Self::Graph(_) | Self::FormerGraph { .. } => None,
        }
    }

    pub fn stack(self) -> StackId {
        match self {
            Self::Stream { stack, .. } | Self::FormerGraph { stack } => stack,
            Self::Graph(_) => 0,
        }
    }
}

#[derive(Clone)]
pub struct CheckedLaunch {
    pub twin: Arc<LoadedTwin>,
    pub clock: u64,
    pub number: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub origin: LaunchOrigin,
    /// The words of its arguments that pointed into an allocation.
    pub pointers: Vec<u64>,
    /// Its arguments as 32-bit and as 64-bit integers, if it was given tensors.
    pub numbers: Vec<i64>,
}

/// The launches that a mailbox may yet speak of.
pub struct CheckedLaunches {
    recent: VecDeque<CheckedLaunch>,
    /// By clock.
    in_graphs: BTreeMap<u64, CheckedLaunch>,
}

impl CheckedLaunches {
    pub const fn new() -> Self {
        Self { recent: VecDeque::new(), in_graphs: BTreeMap::new() }
    }

    pub fn add(&mut self, launch: CheckedLaunch) {
        if matches!(launch.origin, LaunchOrigin::Graph(_)) {
            self.in_graphs.insert(launch.clock, launch);
        } else {
            self.remember(launch);
        }
    }

    fn remember(&mut self, launch: CheckedLaunch) {
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back(launch);
    }

    /// For a node that has been given something else to run.
    pub fn retire(&mut self, clock: u64) -> Option<()> {
        self.in_graphs.remove(&clock).map(|launch| self.remember(launch))
    }

    pub fn retire_from_graph(&mut self, clock: u64, stack: StackId, number: u64) {
        if let Some(launch) = self.in_graphs.remove(&clock) {
            self.remember(CheckedLaunch { origin: LaunchOrigin::FormerGraph { stack }, number, ..launch });
        }
    }

    fn get(&self, clock: u64) -> Option<&CheckedLaunch> {
        self.in_graphs.get(&clock).or_else(|| self.recent.iter().rfind(|launch| launch.clock == clock))
    }
}

/// The stray accesses that were reported and then made.
pub struct Reported {
    /// The names of their kernels.
    kernels: BTreeSet<Arc<[u8]>>,
    /// For stores: the launch's number, the kernel, and the start of the block.
    stores: VecDeque<(u64, Arc<[u8]>, Option<u64>)>,
}

impl Reported {
    pub const fn new() -> Self {
        Self { kernels: BTreeSet::new(), stores: VecDeque::new() }
    }

    fn add(&mut self, launch: &CheckedLaunch, finding: &Finding) {
        self.kernels.insert(launch.twin.name.clone());
        if finding.access == Some(Access::Write) {
            self.stores.truncate(MOST_REPORTED);
            let start = finding.object.as_ref().map(|object| object.start);
            self.stores.push_front((launch.number, launch.twin.name.clone(), start));
        }
    }

    /// Whether changed zones are the work of a launch that was reported, or of its kernel at the same block again.
    fn explains(&self, damage: &Finding) -> bool {
        if damage.call.is_some() || damage.access != Some(Access::Write) {
            return false;
        }
        let start = damage.object.as_ref().map(|object| object.start);
        let kernel = launch_of(damage).map(|launch| &launch.kernel[..]);
        let suspects = |number: u64| {
            damage.details.iter().any(|detail| match detail {
                Detail::Launch(launch) => launch.number == number,
                Detail::LaunchRange { first, last, .. } => number == *first && first == last,
                _ => false,
            })
        };
        let mut stores = self.stores.iter();
        stores.any(|(number, name, block)| {
            suspects(*number) || *block == start && kernel.is_none_or(|kernel| *kernel == **name)
        })
    }
}

fn launch_of(finding: &Finding) -> Option<&Launch> {
    finding.details.iter().find_map(|detail| if let Detail::Launch(launch) = detail { Some(launch) } else { None })
}

pub fn expect() {
    IS_EXPECTED.store(true, Relaxed);
}

/// When a kernel has faulted: keeps what has arrived, and ignores what follows. It calls nothing of the driver's.
pub fn close() {
    change(|twins| {
        if twins.before_fault.is_none() {
            twins.before_fault = Some(twins.drain());
        }
    });
}

/// Once the fault's context has ended.
pub fn reopen() {
    change(|twins| twins.before_fault = None);
}

/// Reports what has arrived.
pub fn collect() {
    if !IS_EXPECTED.load(Relaxed) {
        return;
    }
    // Whoever comes second must not judge the consequences before the cause is known.
    static TURN: Lock<()> = Lock::new(());
    let Some(_turn) = TURN.lock() else { return };
    let take = |twins: &mut Twins| {
        let arrived = twins.drain();
        Some(twins.before_fault.as_mut().map_or(arrived, std::mem::take))
    };
    let strays = with(take).unwrap_or_default();
    if !strays.is_empty() {
        spare_stack::run_large(|| report(strays));
    }
}

impl Twins {
    fn drain(&mut self) -> Vec<(Stray, CheckedLaunch)> {
        let (mut strays, mut has_lost_any) = (Vec::new(), false);
        for exchange in self.contexts.values().filter_map(|context| context.exchange.as_ref()) {
            exchange.mailbox().drain(|stray| match self.launches.get(stray.clock) {
                Some(launch) => strays.push((stray, launch.clone())),
                None => has_lost_any = true,
            });
            has_lost_any |= exchange.mailbox().has_lost_any();
        }
        for (_, launch) in &mut strays {
            if let LaunchOrigin::Graph(runnable) = launch.origin
                && let Some(graph) = self.graphs.get(&runnable)
            {
                (launch.origin, launch.number) = (LaunchOrigin::FormerGraph { stack: graph.stack }, graph.number);
            }
        }
        if has_lost_any {
            caveat("Kernels made more stray accesses than could be recorded.");
        }
        strays
    }
}

#[cold]
fn report(strays: Vec<(Stray, CheckedLaunch)>) {
    let mut has_found_any = false;
    for (stray, launch) in strays {
        let Some((finding, extensions)) = verdict::judge(&stray, &launch) else { continue };
        if options().on_error != OnError::Clamp {
            change(|twins| twins.reported.add(&launch, &finding));
        }
        report_extended(finding, &extensions);
        has_found_any = true;
    }
    // That comes too late to prevent it, and stops the rest.
    if has_found_any && options().on_error == OnError::Abort {
        crate::check::ending::abort_as_explained();
    }
}

/// Reports what has arrived, and drops the findings about zones that it explains.
pub fn sift(damage: &mut Vec<Finding>) {
    collect();
    if !damage.is_empty() && IS_EXPECTED.load(Relaxed) {
        change(|twins| damage.retain(|finding| !twins.reported.explains(finding)));
    }
}

/// Whether a stray access of this kernel was reported, so that a bad address in it is no news.
/// Without a name it is some kernel of a graph.
pub fn has_strayed(kernel: Option<&[u8]>) -> bool {
    let has_strayed = |twins: &mut Twins| match kernel {
        Some(name) => Some(twins.reported.kernels.contains(name)),
        None => Some(twins.launches.in_graphs.values().any(|node| twins.reported.kernels.contains(&node.twin.name))),
    };
    with(has_strayed) == Some(true)
}

/// Where in the source a fault was, if it was in a twin.
pub fn frames_of_fault(fault: &Fault) -> Option<Vec<Frame>> {
    let twin = with(|twins| {
        let mut launches = twins.launches.recent.iter().rev().chain(twins.launches.in_graphs.values());
        let is_it = |launch: &&CheckedLaunch| *launch.twin.name == *fault.kernel.as_bytes();
        Some(launches.find(is_it)?.twin.clone())
    })?;
    twin.twin.frames_of_fault(fault)
}
