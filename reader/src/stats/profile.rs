//! Everything that one pass over a process's events can count, before symbols.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use cutrace_format::event::{CudaAction, CudaEvent, HostEvent, Operation};
use cutrace_format::extension::Shortage;
use cutrace_format::finding::Region;
use cutrace_format::{CallId, StackId};
use foldhash::HashMap;

use super::ledger::{Ledger, index_of_region};
use super::sites::Sites;
use super::{Histogram, Margin, REGIONS, Route, SiteProfile, Timeline, Usage};
use crate::holders;
use crate::replay::{Block, Change, Event, Gaps, Inventory, Memory, Moment, Observer, Replay};
use crate::trace::Trace;

/// No machine has more, so a larger request fails for another reason than a shortage.
const LARGEST_REQUEST: u64 = 1 << 47;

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
    /// The last request that the heap refused. The library records those of CUDA itself.
    pub(crate) heap_shortage: Option<Shortage>,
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

impl Profile<'_> {
    /// The last request that failed, for any kind of memory.
    pub(crate) fn last_shortage(&self) -> Option<&Shortage> {
        let recorded = holders::Shortage::last_recorded(self.trace);
        recorded.into_iter().chain(&self.heap_shortage).max_by_key(|shortage| shortage.micros)
    }

    pub(crate) fn stacks_in(&self, region: Region) -> &[(StackId, Usage)] {
        self.memory.iter().find(|memory| memory.region == region).map_or(&[], |memory| &memory.stacks)
    }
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
    heap_failures: u64,
    has_inventories: bool,
    /// False while the ledgers may hold freed blocks, and an inventory may yet put them right.
    may_set_peak: bool,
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
            heap_shortage: None,
        };
        let mut profiler = Self {
            profile,
            ledgers: REGIONS.map(|_| Ledger::new(trace)),
            sites: Sites::new(trace),
            unsized_calls: Vec::new(),
            stream: 0,
            latest: [0; 4],
            latest_of_others: HashMap::default(),
            heap_failures: 0,
            has_inventories: !Inventory::all_of(trace).is_empty(),
            may_set_peak: true,
        };
        profiler.trust(inherited);
        profiler.take_over(inherited, 0);
        profiler
    }

    #[inline(always)]
    fn trust(&mut self, memory: &Memory) {
        self.may_set_peak = !self.has_inventories || memory.is_certain();
    }

    /// Makes `memory` all that is live.
    fn take_over(&mut self, memory: &Memory, micros: u64) {
        let levels_before = self.ledgers.each_ref().map(|ledger| ledger.live_bytes);
        self.ledgers.iter_mut().for_each(Ledger::forget_live);
        for block in memory.live() {
            self.ledgers[index_of_region(block.region)].take_over(block.stack, 1, block.size);
        }
        for total in &memory.unlisted {
            self.ledgers[index_of_region(total.region)].take_over(total.stack, total.blocks, total.bytes);
        }
        for (region, ledger) in self.ledgers.iter_mut().enumerate() {
            if self.may_set_peak {
                ledger.offer_peak(micros);
            }
            if ledger.live_bytes != levels_before[region] {
                self.profile.timeline.set(micros, region, ledger.live_bytes);
            }
        }
    }

    #[inline(never)]
    fn switch_to(&mut self, stream: u32) {
        self.latest_of_others.insert(self.stream, self.latest);
        (self.stream, self.latest) = (stream, self.latest_of_others.get(&stream).copied().unwrap_or_default());
    }

    #[inline(never)]
    fn note_heap_failure(&mut self, event: &HostEvent, micros: u64) {
        let is_request = matches!(event.site.operation, Operation::Allocate | Operation::Reallocate);
        if !is_request || !(1..LARGEST_REQUEST).contains(&event.size) {
            return;
        }
        self.heap_failures += 1;
        if Shortage::is_worth_recording(self.heap_failures) {
            let (region, number) = (Region::Heap, self.heap_failures);
            let ledger = &self.ledgers[index_of_region(region)];
            let (size, stack, held, holders) =
                (event.size, event.site.stack, ledger.live_bytes, ledger.live_totals(region));
            self.profile.heap_shortage =
                Some(Shortage { region, device: 0, size, stack, micros, number, held, cached: None, holders });
        }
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
    let spare = block.bounds().room(event.first).checked_sub(event.size)?;
    Some(Margin::new(block.region, spare, event.size, block.size))
}

impl<'a> Observer for Profiler<'a> {
    type Output = Profile<'a>;

    #[inline(always)]
    fn event(&mut self, moment: &Moment, event: Event, memory: &Memory) -> ControlFlow<()> {
        (self.profile.events, self.profile.micros) = (moment.number, moment.micros);
        self.trust(memory);
        match event {
            Event::Cuda(event) => self.count_cuda(event),
            Event::Host(event) if event.first == 0 => self.note_heap_failure(event, moment.micros),
            Event::Host(_) => {}
        }
        if let Some(size) = event.size() {
            let site = self.sites.count(moment.position.stream, event, size);
            if site.is_unbounded
                && let Event::Host(event) = event
                && let Some(margin) = margin_of(event, memory)
            {
                match &mut site.margin {
                    Some(known) => known.add(margin),
                    None => site.margin = Some(margin),
                }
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
        let region = index_of_region(block.region);
        let (ledger, latest) = (&mut self.ledgers[region], &mut self.latest[region]);
        if change == Change::Began {
            ledger.begin(block);
            if self.may_set_peak {
                ledger.offer_peak(moment.micros);
            }
            *latest = block.start;
        } else {
            let is_temporary = change == Change::Ended && *latest == block.start;
            ledger.end(block, is_temporary);
            *latest = if is_temporary { 0 } else { *latest };
        }
        self.profile.timeline.set(moment.micros, region, ledger.live_bytes);
    }

    fn recount(&mut self, moment: &Moment, _: &Memory, after: &Memory) {
        self.may_set_peak = true;
        self.take_over(after, moment.micros);
    }

    fn finish(self, _: &Memory, gaps: Gaps) -> Profile<'a> {
        let mut profile = Profile { gaps, sites: self.sites.close(), ..self.profile };
        for (region, ledger) in REGIONS.into_iter().zip(self.ledgers) {
            let peak_micros = ledger.peak_micros;
            let stacks = ledger.close();
            let mut total = Usage::default();
            stacks.iter().for_each(|(_, usage)| total.add(usage));
            if !stacks.is_empty() {
                profile.memory.push(MemoryProfile { region, total, peak_micros, stacks });
            }
        }
        let at_sites = profile.sites.iter().map(|site| (site.call, &site.sizes));
        let names = (0..=CallId::MAX).map(|id| profile.trace.call_name(id));
        for (call, sizes) in at_sites.chain(names.zip(&self.unsized_calls)) {
            if sizes.calls() > 0 {
                profile.calls.entry(call).or_default().add(sizes);
            }
        }
        profile.sites.retain(SiteProfile::has_sizes);
        profile
    }
}
