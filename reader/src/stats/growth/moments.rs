//! Finds what each stack held at two moments, or as near to them as the trace knows.
//!
//! ```text
//! events          ......lost.........................==============|
//! known           ^        ^          ^           ^     ===========      the start, inventories, whole events
//! asked for          from                    to
//! used                     ^          ^
//! ```
//!
//! A moment that is not known moves inwards, so that what a program built as it started never looks like later
//! growth. Only if that leaves nothing do both move outwards.

use std::ops::ControlFlow;

use cutrace_format::StackId;
use foldhash::HashMap;

use crate::replay::{Block, Change, Event, Gaps, Memory, Moment, Observer};
use crate::stats::ledger::index_of_region;
use crate::trace::Trace;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Held {
    pub blocks: u64,
    pub bytes: u64,
}

/// By the index of a region, and the stack.
pub(super) type Holders = HashMap<(usize, StackId), Held>;

#[derive(Clone)]
pub(super) struct Snapshot {
    pub micros: u64,
    /// Whether this is the moment that was asked for, or nothing happened between the two.
    pub is_exact: bool,
    pub holders: Holders,
}

/// One of the two moments, and the nearest known ones on either side.
struct Bracket {
    micros: u64,
    before: Option<Snapshot>,
    after: Option<Snapshot>,
}

impl Bracket {
    /// The process held this from `first` until just before `end`. The offers come in order of time.
    fn offer(&mut self, first: u64, end: u64, holders: &Holders) {
        let snapshot = |micros, is_exact| Some(Snapshot { micros, is_exact, holders: holders.clone() });
        match () {
            () if self.after.is_some() => {}
            () if self.micros < first => self.after = snapshot(first, false),
            () if self.micros >= end => self.before = snapshot(end, self.micros == end),
            () => {
                self.before = snapshot(if end == u64::MAX { first } else { self.micros }, true);
                self.after = self.before.clone();
            }
        }
    }
}

pub(super) struct Watcher<'a> {
    trace: &'a Trace,
    brackets: [Bracket; 2],
    holders: Holders,
    /// Since when `holders` have been right, if they are.
    known_since: Option<u64>,
}

/// What a [`Watcher`] has found.
pub(super) struct Watched<'a> {
    pub trace: &'a Trace,
    pub gaps: Gaps,
    pub asked: [u64; 2],
    /// `None` if the trace knows no two moments.
    pub snapshots: Option<[Snapshot; 2]>,
}

fn holders_of(memory: &Memory) -> Holders {
    let listed = memory.live().map(|block| (block.region, block.stack, 1, block.size));
    let unlisted = memory.unlisted.iter().map(|total| (total.region, total.stack, total.blocks, total.bytes));
    let mut holders = Holders::default();
    for (region, stack, blocks, bytes) in listed.chain(unlisted) {
        let held = holders.entry((index_of_region(region), stack)).or_default();
        *held = Held { blocks: held.blocks.wrapping_add(blocks), bytes: held.bytes.wrapping_add(bytes) };
    }
    holders
}

impl<'a> Watcher<'a> {
    pub fn new(trace: &'a Trace, inherited: &Memory, asked: [u64; 2]) -> Self {
        let holders = holders_of(inherited);
        let lacks_parent = trace.process().fork.is_some() && holders.is_empty();
        let brackets = asked.map(|micros| Bracket { micros, before: None, after: None });
        Self { trace, brackets, holders, known_since: (inherited.is_certain() && !lacks_parent).then_some(0) }
    }

    /// The holders are about to change at `micros`, or to become unknown.
    fn close_period(&mut self, micros: u64, memory: &Memory) {
        let Some(since) = self.known_since.take() else { return };
        let end = if memory.is_certain() { micros } else { since };
        self.brackets.iter_mut().for_each(|bracket| bracket.offer(since, end, &self.holders));
    }
}

impl<'a> Observer for Watcher<'a> {
    type Output = Watched<'a>;

    #[inline]
    fn event(&mut self, moment: &Moment, _: Event, memory: &Memory) -> ControlFlow<()> {
        let is_passing = |bracket: &Bracket| bracket.after.is_none() && bracket.micros < moment.micros;
        if !memory.is_certain() || self.brackets.iter().any(is_passing) {
            self.close_period(moment.micros, memory);
        }
        self.known_since = memory.is_certain().then_some(moment.micros);
        let is_done = self.brackets.iter().all(|bracket| bracket.after.is_some());
        if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    #[inline]
    fn change(&mut self, _: &Moment, change: Change, block: &Block) {
        let held = self.holders.entry((index_of_region(block.region), block.stack)).or_default();
        *held = match change {
            Change::Began => Held { blocks: held.blocks.wrapping_add(1), bytes: held.bytes.wrapping_add(block.size) },
            _ => Held { blocks: held.blocks.wrapping_sub(1), bytes: held.bytes.wrapping_sub(block.size) },
        };
    }

    fn recount(&mut self, moment: &Moment, before: &Memory, after: &Memory) {
        self.close_period(moment.micros, before);
        (self.holders, self.known_since) = (holders_of(after), Some(moment.micros));
    }

    fn finish(mut self, memory: &Memory, gaps: Gaps) -> Watched<'a> {
        self.close_period(u64::MAX, memory);
        let [from, to] = self.brackets;
        let exact_or = |one: &Option<Snapshot>, other: &Option<Snapshot>| {
            one.clone().filter(|snapshot| snapshot.is_exact).or_else(|| other.clone())
        };
        let inner = exact_or(&from.before, &from.after).zip(to.before.clone());
        let inner = inner.filter(|(from, to)| from.micros < to.micros || from.is_exact && to.is_exact);
        let outer =
            || from.before.or(from.after).zip(to.after.or(to.before)).filter(|(from, to)| from.micros < to.micros);
        let snapshots = inner.or_else(outer).map(Into::into);
        Watched { trace: self.trace, gaps, asked: [from.micros, to.micros], snapshots }
    }
}
