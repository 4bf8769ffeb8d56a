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
use super::playhead::{Next, Playhead};
use super::{Event, Gaps, Inventory, Memory, Moment, Observer};
use crate::trace::Trace;

/// Progress is told after this many events.
const PROGRESS_STEP: u64 = 1 << 18;

/// Why a stream gave way.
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
    playheads: Vec<Playhead<'a>>,
    /// The streams in later epochs, as their epochs and their indices in `playheads`.
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    /// The indices of the streams in this epoch.
    active: Vec<usize>,
    /// Those still to come, the next one last.
    inventories: Vec<Inventory<'a>>,
    epoch: u64,
    moment: Moment,
    entries: u64,
    lost_in_gaps: u64,
    /// The process may be running, and overwrite chunks while they are being read.
    may_be_running: bool,
    families: Families<'a>,
    /// Where recorded findings first happened, and the sites of the faults met so far.
    faulty_positions: HashSet<(u32, u64)>,
    faulty_sites: HashSet<StackId>,
    progress: &'a dyn Fn(u64),
}

impl<'a> Merge<'a> {
    pub fn new(
        trace: &'a Trace,
        batches: Vec<Batches<'a>>,
        mut memory: Memory,
        gaps: Gaps,
        progress: &'a dyn Fn(u64),
    ) -> Self {
        memory.pool_stacks = trace.records().pool_stacks().collect();
        memory.has_gaps |= !gaps.is_complete();
        if gaps.damaged || gaps.not_recorded || trace.counters().events_unrecorded > 0 {
            // No stream shows when these events are missing.
            memory.doubt.lose_until(u64::MAX);
        } else if gaps.parent_absent {
            memory.doubt.lose_until(0);
        }
        let streams = trace.streams().iter().zip(batches);
        let playheads: Vec<_> = streams.map(|(stream, batches)| Playhead::new(stream.id(), batches)).collect();
        let positions = trace.records().findings.iter().map(|recorded| recorded.finding.position);
        Self {
            memory,
            gaps,
            waiting: (0..playheads.len()).map(|index| Reverse((0, index))).collect(),
            playheads,
            active: Vec::new(),
            inventories: Inventory::all_of(trace),
            epoch: 0,
            moment: Moment::default(),
            entries: 0,
            lost_in_gaps: 0,
            may_be_running: trace.records().ending.is_none() && trace.counters().slots_used > 0,
            families: Families::new(trace),
            faulty_positions: positions.map(|position| (position.stream, position.event)).collect(),
            faulty_sites: HashSet::default(),
            progress,
        }
    }

    /// Replays the events before `end_epoch`, or all of them. After a `Break` it can be called again.
    pub fn run<O: Observer>(&mut self, end_epoch: Option<u64>, observer: &mut O) -> ControlFlow<()> {
        while !self.active.is_empty() || self.start_epoch(end_epoch, observer) {
            let (chosen, forced) = self.choose();
            let index = self.active[chosen];
            match self.advance(index, forced, observer) {
                Pause::Break => return ControlFlow::Break(()),
                Pause::Held => self.playheads[index].stuck_at = Some(self.entries),
                Pause::Tick if self.playheads[index].tick.epoch <= self.epoch => {}
                Pause::Tick => {
                    self.active.swap_remove(chosen);
                    self.waiting.push(Reverse((self.playheads[index].tick.epoch, index)));
                }
                Pause::End => drop(self.active.swap_remove(chosen)),
            }
        }
        self.take_inventories(end_epoch.unwrap_or(u64::MAX), observer);
        ControlFlow::Continue(())
    }

    fn start_epoch(&mut self, end_epoch: Option<u64>, observer: &mut impl Observer) -> bool {
        let Some(&Reverse((epoch, _))) = self.waiting.peek() else { return false };
        if end_epoch.is_some_and(|end| epoch >= end) {
            return false;
        }
        self.take_inventories(epoch, observer);
        let first_of_epoch = self.memory.turn.first_of_epoch.wrapping_add(self.memory.turn.in_epoch);
        while let Some(&Reverse((next_epoch, index))) = self.waiting.peek()
            && next_epoch == epoch
        {
            self.waiting.pop();
            self.playheads[index].turn = first_of_epoch.wrapping_add(self.active.len() as u32);
            self.active.push(index);
        }
        self.memory.turn = Turn { number: first_of_epoch, first_of_epoch, in_epoch: self.active.len() as u32 };
        self.epoch = epoch;
        true
    }

    /// Passes the inventories up to this epoch. Whole events know better than they do.
    fn take_inventories(&mut self, epoch: u64, observer: &mut impl Observer) {
        while let Some(inventory) = self.inventories.pop_if(|inventory| inventory.stamp.epoch <= epoch) {
            if self.memory.has_gaps {
                let recounted = self.memory.recounted(&inventory);
                self.moment.micros = self.moment.micros.max(inventory.stamp.micros);
                observer.recount(&self.moment, &self.memory, &recounted);
                self.memory = recounted;
            }
        }
    }

    /// Which of the `active` streams goes next, and whether its held entry has to go as it is.
    fn choose(&mut self) -> (usize, bool) {
        let active = || self.active.iter().map(|index| &self.playheads[*index]).enumerate();
        let time = |playhead: &Playhead| (playhead.tick.micros, playhead.stream);
        let unheld = active().filter(|(_, playhead)| playhead.stuck_at != Some(self.entries));
        if let Some((chosen, _)) = unheld.min_by_key(|(_, playhead)| time(playhead)) {
            return (chosen, false);
        }
        // Some only wait for what comes after another's fault, so a known fault goes first.
        let urgency = |playhead: &Playhead| {
            let site = playhead.next_site();
            let is_known_fault = self.faulty_positions.contains(&(playhead.stream, playhead.position))
                || site.is_some_and(|stack| self.faulty_sites.contains(&stack));
            (site.is_none(), !is_known_fault, time(playhead))
        };
        let Some((chosen, playhead)) = active().min_by_key(|(_, playhead)| urgency(playhead)) else {
            return (0, true);
        };
        self.faulty_sites.extend(playhead.next_site());
        (chosen, true)
    }

    fn advance<O: Observer>(&mut self, index: usize, mut forced: bool, observer: &mut O) -> Pause {
        let Self { memory, moment, .. } = self;
        let playhead = &mut self.playheads[index];
        let alone = self.active.len() == 1;
        memory.turn.number = playhead.turn;
        (moment.thread, moment.position.stream) = (playhead.tick.thread, playhead.stream);
        loop {
            playhead.fill(memory);
            let next = playhead.peek();
            if !alone && !std::mem::take(&mut forced) && must_wait(&next, memory) {
                return Pause::Held;
            }
            self.entries += 1;
            let event = match next {
                Next::Host(event) => Event::Host(event),
                Next::Note(Note::Cuda(event)) => Event::Cuda(event),
                Next::Note(&Note::Tick(tick)) => {
                    if std::mem::take(&mut playhead.is_after_gap) {
                        memory.doubt.lose_until(tick.epoch);
                    }
                    playhead.tick = tick;
                    playhead.pass(0);
                    return Pause::Tick;
                }
                Next::Note(note) => {
                    take_note(note, memory, observer);
                    playhead.pass(0);
                    continue;
                }
                Next::Gap(events) => {
                    self.lost_in_gaps = self.lost_in_gaps.saturating_add(events);
                    let is_unexpected = self.lost_in_gaps > self.gaps.events_lost;
                    self.gaps.damaged |= events == 0 || is_unexpected && !self.may_be_running;
                    self.gaps.events_lost = self.gaps.events_lost.max(self.lost_in_gaps);
                    (memory.has_gaps, playhead.is_after_gap) = (true, true);
                    playhead.pass(events);
                    continue;
                }
                Next::End => {
                    if playhead.is_after_gap {
                        memory.doubt.lose_until(u64::MAX);
                    }
                    return Pause::End;
                }
            };
            moment.number += 1;
            moment.micros = moment.micros.max(playhead.tick.micros);
            moment.position = Position { stream: playhead.stream, event: playhead.position };
            if observer.event(moment, event, memory).is_break() {
                moment.number -= 1;
                return Pause::Break;
            }
            let report = |change, block: &_| observer.change(moment, change, block);
            match event {
                Event::Host(event) => {
                    let family = self.families.of(event.site.call);
                    memory.apply_host(event, playhead.hint(), family, report);
                }
                Event::Cuda(event) => memory.apply_cuda(event, report),
            }
            playhead.pass(1);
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
