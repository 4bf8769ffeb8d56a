//! Everything that one pass over a process's events can count, before symbols.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use cutrace_format::event::{CudaAction, CudaEvent, HostEvent, Operation};
use cutrace_format::finding::Region;
use cutrace_format::{CallId, StackId};
use foldhash::HashMap;

use super::ledger::{Ledger, place_of};
use super::sites::Sites;
use super::{Histogram, Margin, REGIONS, Route, SiteProfile, Timeline, Usage};
use crate::replay::{Block, Change, Event, Gaps, Memory, Moment, Observer, Replay};
use crate::trace::Trace;

/// One process's use of memory.
#[non_exhaustive]
pub struct Profile<'a> {
    /// Whose it is.
    pub trace: &'a Trace,
    /// Why the figures may be too low or too high.
    pub gaps: Gaps,
    /// The events replayed.
    pub events: u64,
    /// The time of the last one.
    pub micros: u64,
    /// The kinds of memory that it used, in the order of [`REGIONS`].
    pub memory: Vec<MemoryProfile>,
    /// Live bytes over time.
    pub timeline: Timeline,
    /// By hooked function.
    pub calls: BTreeMap<&'a str, Histogram>,
    /// The places whose calls have a size.
    pub sites: Vec<SiteProfile<'a>>,
    /// The CUDA copies that the driver took.
    pub transfers: BTreeMap<Route, Histogram>,
    /// Launches by kernel id.
    pub launches: BTreeMap<u32, u64>,
}

/// One process's use of one kind of memory.
#[non_exhaustive]
pub struct MemoryProfile {
    /// The kind.
    pub region: Region,
    /// Of all the stacks together.
    pub total: Usage,
    /// When the peak was first reached.
    pub peak_micros: u64,
    /// By allocation stack.
    pub stacks: Vec<(StackId, Usage)>,
}

impl<'a> Replay<'a> {
    /// Counts what each process did with its memory.
    pub fn profile(&self) -> Vec<Profile<'a>> {
        self.run(Profiler::new)
    }
}

pub(crate) struct Profiler<'a> {
    profile: Profile<'a>,
    ledgers: [Ledger; 4],
    sites: Sites<'a>,
    /// By call id.
    unsized_calls: Vec<Histogram>,
    /// The stream whose events are coming, and its latest allocation of each kind while that is live.
    stream: u32,
    latest: [u64; 4],
    latest_of_others: HashMap<u32, [u64; 4]>,
}

impl<'a> Profiler<'a> {
    pub fn new(trace: &'a Trace, inherited: &Memory) -> Self {
        let profile = Profile {
            trace,
            gaps: Gaps::default(),
            events: 0,
            micros: 0,
            memory: Vec::new(),
            timeline: Timeline::default(),
            calls: BTreeMap::new(),
            sites: Vec::new(),
            transfers: BTreeMap::new(),
            launches: BTreeMap::new(),
        };
        let mut profiler = Self {
            profile,
            ledgers: REGIONS.map(|_| Ledger::new(trace)),
            sites: Sites::new(trace),
            unsized_calls: Vec::new(),
            stream: 0,
            latest: [0; 4],
            latest_of_others: HashMap::default(),
        };
        for block in inherited.live() {
            let region = place_of(block.region);
            profiler.ledgers[region].begin(block, false, 0);
            profiler.profile.timeline.set(0, region, profiler.ledgers[region].live_bytes);
        }
        profiler
    }

    #[inline(never)]
    fn switch_to(&mut self, stream: u32) {
        self.latest_of_others.insert(self.stream, self.latest);
        (self.stream, self.latest) = (stream, self.latest_of_others.get(&stream).copied().unwrap_or_default());
    }

    fn count_cuda(&mut self, event: &CudaEvent) {
        match event.action {
            _ if event.status != 0 => {}
            CudaAction::Copy { to, from, bytes } => {
                self.profile.transfers.entry(Route::new(from, to)).or_default().count(bytes);
            }
            CudaAction::Launch { kernel, .. } => *self.profile.launches.entry(kernel).or_default() += 1,
            _ => {}
        }
    }
}

fn margin_of(event: &HostEvent, memory: &Memory) -> Option<Margin> {
    if !matches!(event.site.operation, Operation::Write | Operation::Copy | Operation::Move) {
        return None;
    }
    let block = memory.holding(event.first).filter(|block| !block.freed)?;
    Some(Margin::new(block.region, block.bounds().room(event.first).checked_sub(event.size)?, event.size, block.size))
}

impl<'a> Observer for Profiler<'a> {
    type Output = Profile<'a>;

    #[inline(always)]
    fn event(&mut self, moment: &Moment, event: Event, memory: &Memory) -> ControlFlow<()> {
        (self.profile.events, self.profile.micros) = (moment.number, moment.micros);
        if let Event::Cuda(event) = event {
            self.count_cuda(event);
        }
        if let Some(size) = event.size() {
            let site = self.sites.of(event);
            if !event.continues() {
                site.sizes.count(size);
            }
            if site.is_unbounded
                && let Event::Host(event) = event
                && let Some(margin) = margin_of(event, memory)
            {
                site.margin.iter_mut().for_each(|known| known.add(margin));
                site.margin.get_or_insert(margin);
            }
        } else if event.is_call() {
            let call = usize::from(event.call());
            if call >= self.unsized_calls.len() {
                self.unsized_calls.resize(call + 1, Histogram::default());
            }
            self.unsized_calls[call].count_unsized();
        }
        ControlFlow::Continue(())
    }

    #[inline(always)]
    fn change(&mut self, moment: &Moment, change: Change, block: &Block) {
        if moment.position.stream != self.stream {
            self.switch_to(moment.position.stream);
        }
        let region = place_of(block.region);
        let (ledger, latest) = (&mut self.ledgers[region], &mut self.latest[region]);
        if change == Change::Began {
            ledger.begin(block, true, moment.micros);
            *latest = block.start;
        } else {
            let is_temporary = change == Change::Ended && *latest == block.start;
            ledger.end(block, is_temporary);
            *latest = if is_temporary { 0 } else { *latest };
        }
        self.profile.timeline.set(moment.micros, region, ledger.live_bytes);
    }

    fn finish(self, _: &Memory, gaps: Gaps) -> Profile<'a> {
        let mut profile = Profile { gaps, sites: self.sites.all, ..self.profile };
        for (region, ledger) in REGIONS.into_iter().zip(self.ledgers) {
            let (peak_micros, stacks, mut total) = (ledger.peak_micros, ledger.close(), Usage::default());
            stacks.iter().for_each(|(_, usage)| total.add(usage));
            if !stacks.is_empty() {
                profile.memory.push(MemoryProfile { region, total, peak_micros, stacks });
            }
        }
        let without_size =
            (0..=CallId::MAX).zip(&self.unsized_calls).map(|(id, each)| (profile.trace.call_name(id), each));
        for (call, sizes) in profile.sites.iter().map(|site| (site.call, &site.sizes)).chain(without_size) {
            if sizes.calls() > 0 {
                profile.calls.entry(call).or_default().add(sizes);
            }
        }
        profile
    }
}
