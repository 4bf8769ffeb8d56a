//! Puts one process's streams into an order that could have happened.
//!
//! Streams take turns by epoch and time. Within an epoch they have no recorded order, so one whose
//! next event does not fit the memory waits for the others. When all wait, the event is a real fault.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::ControlFlow;

use cutrace_format::StackId;
use cutrace_format::event::Note;
use cutrace_format::finding::Position;
use foldhash::HashSet;

use super::batches::Batches;
use super::block::Turn;
use super::family::Families;
use super::lane::{Lane, Next};
use super::{Event, Gaps, Memory, Moment, Observer};
use crate::trace::Trace;

/// Progress is told after this many events.
const PROGRESS_STEP: u64 = 1 << 18;

/// Why a lane gave way.
enum Pause {
    Tick,
    Held,
    End,
    /// The observer has seen enough.
    Break,
}

pub(super) struct Merge<'a> {
    pub memory: Memory,
    pub gaps: Gaps,
    lanes: Vec<Lane<'a>>,
    /// Lanes in later epochs.
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    /// Lanes in this epoch.
    active: Vec<usize>,
    epoch: u64,
    moment: Moment,
    entries: u64,
    lost_in_gaps: u64,
    families: Families<'a>,
    /// Where recorded findings first happened, and the sites of the faults met so far.
    faulty_positions: HashSet<(u32, u64)>,
    faulty_sites: HashSet<StackId>,
    progress: &'a dyn Fn(u64),
}

impl<'a> Merge<'a> {
    pub fn new(
        trace: &'a Trace,
        streams: Vec<Batches<'a>>,
        memory: Memory,
        gaps: Gaps,
        progress: &'a dyn Fn(u64),
    ) -> Self {
        let lanes: Vec<_> =
            trace.streams().iter().zip(streams).map(|(stream, batches)| Lane::new(stream.id(), batches)).collect();
        let positions = trace.records().findings.iter().map(|recorded| recorded.finding.position);
        Self {
            memory,
            gaps,
            waiting: (0..lanes.len()).map(|lane| Reverse((0, lane))).collect(),
            lanes,
            active: Vec::new(),
            epoch: 0,
            moment: Moment::default(),
            entries: 0,
            lost_in_gaps: 0,
            families: Families::new(trace),
            faulty_positions: positions.map(|position| (position.stream, position.event)).collect(),
            faulty_sites: HashSet::default(),
            progress,
        }
    }

    /// Replays the events before `end_epoch`, or all of them. After a `Break` it can be called again.
    pub fn run<O: Observer>(&mut self, end_epoch: Option<u64>, observer: &mut O) -> ControlFlow<()> {
        while !self.active.is_empty() || self.start_epoch(end_epoch) {
            let (place, forced) = self.choose();
            let lane = self.active[place];
            match self.advance(lane, forced, observer) {
                Pause::Break => return ControlFlow::Break(()),
                Pause::Held => self.lanes[lane].stuck_at = Some(self.entries),
                Pause::Tick if self.lanes[lane].tick.epoch <= self.epoch => {}
                Pause::Tick => {
                    self.active.swap_remove(place);
                    self.waiting.push(Reverse((self.lanes[lane].tick.epoch, lane)));
                }
                Pause::End => drop(self.active.swap_remove(place)),
            }
        }
        ControlFlow::Continue(())
    }

    fn start_epoch(&mut self, end_epoch: Option<u64>) -> bool {
        let Some(&Reverse((epoch, _))) = self.waiting.peek() else { return false };
        if end_epoch.is_some_and(|end| epoch >= end) {
            return false;
        }
        let first_of_epoch = self.memory.turn.first_of_epoch.wrapping_add(self.memory.turn.in_epoch);
        while let Some(&Reverse((_, lane))) = self.waiting.peek().filter(|next| next.0.0 == epoch) {
            self.waiting.pop();
            self.lanes[lane].turn = first_of_epoch.wrapping_add(self.active.len() as u32);
            self.active.push(lane);
        }
        self.memory.turn = Turn { number: first_of_epoch, first_of_epoch, in_epoch: self.active.len() as u32 };
        self.epoch = epoch;
        true
    }

    /// The place in `active` of the lane to go next, and whether its held entry has to go as it is.
    fn choose(&mut self) -> (usize, bool) {
        let lanes = || self.active.iter().map(|lane| &self.lanes[*lane]).enumerate();
        let free = lanes().filter(|(_, lane)| lane.stuck_at != Some(self.entries));
        if let Some((place, _)) = free.min_by_key(|(_, lane)| (lane.tick.micros, lane.id)) {
            return (place, false);
        }
        // Some only wait for what comes after another's fault, so a known fault goes first.
        let site = |lane: &Lane| if let Next::Host(event) = lane.peek() { Some(event.site.stack) } else { None };
        let is_known_fault = |lane: &Lane| {
            self.faulty_positions.contains(&(lane.id, lane.position))
                || site(lane).is_some_and(|stack| self.faulty_sites.contains(&stack))
        };
        let order = |lane: &Lane| (site(lane).is_none(), !is_known_fault(lane), lane.tick.micros, lane.id);
        let first = lanes().min_by_key(|(_, lane)| order(lane)).map(|(place, lane)| (place, site(lane)));
        let (place, stack) = first.unwrap_or_default();
        self.faulty_sites.extend(stack);
        (place, true)
    }

    fn advance<O: Observer>(&mut self, lane: usize, mut forced: bool, observer: &mut O) -> Pause {
        let Self { memory, moment, .. } = self;
        let lane = &mut self.lanes[lane];
        let alone = self.active.len() == 1;
        memory.turn.number = lane.turn;
        (moment.thread, moment.position.stream) = (lane.tick.thread, lane.id);
        loop {
            lane.fill(memory);
            let next = lane.peek();
            if !alone && !std::mem::take(&mut forced) && must_wait(&next, memory) {
                return Pause::Held;
            }
            self.entries += 1;
            let event = match next {
                Next::Host(event) => Event::Host(event),
                Next::Note(Note::Cuda(event)) => Event::Cuda(event),
                Next::Note(&Note::Tick(tick)) => {
                    lane.tick = tick;
                    lane.pass(0);
                    return Pause::Tick;
                }
                Next::Note(note) => {
                    take_note(note, memory, observer);
                    lane.pass(0);
                    continue;
                }
                Next::Gap(events) => {
                    self.lost_in_gaps = self.lost_in_gaps.saturating_add(events);
                    self.gaps.damaged |= events == 0 || self.lost_in_gaps > self.gaps.events_lost;
                    self.gaps.events_lost = self.gaps.events_lost.max(self.lost_in_gaps);
                    lane.pass(events);
                    continue;
                }
                Next::End => return Pause::End,
            };
            moment.number += 1;
            moment.micros = moment.micros.max(lane.tick.micros);
            moment.position = Position { stream: lane.id, event: lane.position };
            if observer.event(moment, event, memory).is_break() {
                moment.number -= 1;
                return Pause::Break;
            }
            let report = |change, block: &_| observer.change(moment, change, block);
            match event {
                Event::Host(event) => memory.apply_host(event, lane.hint(), self.families.of(event.site.call), report),
                Event::Cuda(event) => memory.apply_cuda(event, report),
            }
            lane.pass(1);
            if moment.number.is_multiple_of(PROGRESS_STEP) {
                (self.progress)(PROGRESS_STEP);
            }
        }
    }
}

#[inline]
fn must_wait(next: &Next, memory: &Memory) -> bool {
    match next {
        Next::Host(event) => !memory.admits(event),
        // The count is of everything that the epoch's other streams did.
        Next::Note(Note::Census(_)) => true,
        _ => false,
    }
}

fn take_note(note: &Note, memory: &mut Memory, observer: &mut impl Observer) {
    match *note {
        Note::HeapMapped { start, length } => memory.mapped.insert(start, start.saturating_add(length)),
        Note::HeapUnmapped { start, length } => memory.unmap_heap(start, start.saturating_add(length)),
        Note::Census(census) => observer.census(&census, memory),
        _ => {}
    }
}
