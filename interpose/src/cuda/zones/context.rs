//! What is known of one CUDA context: its streams' progress, and the entries of its table.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Arc;

use super::batch::{Likeness, PoolBatch, PoolKinds, Streak};
use super::checker::DeviceChecker;
use super::history::{History, IssuedLaunch};
use super::protocol::{Damage, ENTRIES, TIMELINES};
use super::staging::Staging;
use crate::cuda::memory::block::{Block, Key, Point};
use crate::cuda::memory::quarantine::Quarantine;
use crate::cuda::pending::Pending;
use crate::cuda::types::Handle;

/// The timeline of cutrace's own stream.
pub const PRIVATE: usize = 0;

/// A stream. All its times are readings of the process's one clock.
#[derive(Debug, Default)]
pub struct Timeline {
    stream_id: Option<u64>,
    last_seen: u64,
    /// Its last launch, allocation, free or service.
    pub last_use: u64,
    pub last_launch: u64,
    /// Its last launch whose arguments are unknown.
    pub last_opaque_launch: u64,
    /// Its last gate: a wait for an event, a value or a host function.
    pub last_gate: u64,
    /// A service follows every launch before this time.
    pub served: u64,
    /// Its own last service.
    pub ticket: u64,
    /// A sweep follows every launch before this time.
    pub swept: u64,
    pub services_since_sweep: u32,
    /// The program has waited for everything before this time.
    pub synced: u64,
    /// The blocks that the next service visits.
    pub due: Vec<Key>,
    batch: PoolBatch,
}

pub struct ContextState {
    pub handle: Handle,
    pub device: u16,
    pub checker: Arc<DeviceChecker>,
    pub timelines: Vec<Timeline>,
    /// The program has waited for everything on every timeline before this time.
    pub synced: u64,
    /// How many entries were ever in use.
    pub entries: u32,
    /// Entries, and where their last owner's end was ordered.
    spare_entries: VecDeque<(u32, Point)>,
    /// Blocks that any timeline may arm.
    pub unarmed: Vec<Key>,
    /// Freed blocks that can go back in stream order.
    pub held_on_streams: Quarantine,
    /// Freed blocks that go back while the program is waiting anyway.
    pub held: Quarantine,
    pub history: History,
    pub pending: Pending,
    /// The last launch or gate on a stream that has no timeline, or on the whole context.
    pub last_unplaced_work: u64,
    streak: Streak,
    pool_kinds: PoolKinds,
    /// Damage whose service may have more to report.
    pub early: Vec<Damage>,
    /// Present while zones are checked by copies, during which the table is not kept up.
    pub staging: Option<Staging>,
}

impl ContextState {
    pub fn new(handle: Handle, device: u16, checker: DeviceChecker) -> Self {
        Self {
            handle,
            device,
            checker: Arc::new(checker),
            timelines: vec![Timeline::default()],
            synced: 0,
            entries: 0,
            spare_entries: VecDeque::new(),
            unarmed: Vec::new(),
            held_on_streams: Quarantine::default(),
            held: Quarantine::default(),
            history: History::default(),
            pending: Pending::default(),
            last_unplaced_work: 0,
            streak: Streak::default(),
            pool_kinds: PoolKinds::new(),
            early: Vec::new(),
            staging: None,
        }
    }

    /// Whether the device has passed the point.
    pub fn has_passed(&self, point: Point) -> bool {
        point.timeline.is_none_or(|timeline| {
            self.synced.max(self.timelines[timeline].synced) >= point.clock
                || self.checker.done(timeline) >= point.clock
        })
    }

    /// The latest time that a timeline is known to have passed.
    pub fn progress(&self, timeline: usize) -> u64 {
        self.synced.max(self.timelines[timeline].synced).max(self.checker.done(timeline))
    }

    /// Whether what is given to `timeline` now comes after the point.
    pub fn follows(&self, timeline: usize, point: Point) -> bool {
        point.timeline == Some(timeline) || self.has_passed(point)
    }

    pub fn is_idle(&self, timeline: usize) -> bool {
        self.has_passed(Point { timeline: Some(timeline), clock: self.timelines[timeline].last_use })
    }

    pub fn all_idle(&self) -> bool {
        (0..self.timelines.len()).all(|timeline| self.is_idle(timeline))
    }

    /// Whether nothing is known that could keep a stream from ending by itself.
    pub fn is_at_rest(&self) -> bool {
        let is_open = |(index, timeline): (usize, &Timeline)| {
            self.has_passed(Point { timeline: Some(index), clock: timeline.last_gate })
        };
        self.all_idle() && self.synced >= self.last_unplaced_work && self.timelines.iter().enumerate().all(is_open)
    }

    /// A stream's timeline. When all are taken, the idle one that was seen longest ago changes hands.
    pub fn timeline_for(&mut self, stream_id: u64, now: u64) -> Option<usize> {
        let timeline = match self.timelines.iter().position(|timeline| timeline.stream_id == Some(stream_id)) {
            Some(timeline) => timeline,
            None if self.timelines.len() < TIMELINES => {
                self.timelines.push(Timeline::default());
                self.timelines.len() - 1
            }
            None => self.take_idle_timeline(now)?,
        };
        (self.timelines[timeline].stream_id, self.timelines[timeline].last_seen) = (Some(stream_id), now);
        Some(timeline)
    }

    fn take_idle_timeline(&mut self, now: u64) -> Option<usize> {
        self.last_unplaced_work = now;
        let idle = (1..TIMELINES).filter(|timeline| self.is_idle(*timeline));
        let timeline = idle.min_by_key(|timeline| self.timelines[*timeline].last_seen)?;
        self.pending.disown(timeline);
        Some(timeline)
    }

    /// The stream is being destroyed, and an old driver may give its id to another.
    pub fn disown(&mut self, timeline: usize) {
        self.timelines[timeline].stream_id = None;
        self.pending.disown(timeline);
    }

    /// Gives a new block an entry, and has its zones filled before the next launch.
    pub fn admit(&mut self, block: &mut Block) {
        let reusable = self.spare_entries.front().is_some_and(|(_, ended)| self.has_passed(*ended));
        block.entry = if reusable {
            self.spare_entries.pop_front().map(|(entry, _)| entry)
        } else if self.entries < ENTRIES {
            self.entries += 1;
            Some(self.entries - 1)
        } else {
            return;
        };
        self.schedule(block);
    }

    /// Has the block visited once its allocation or free has taken effect.
    pub fn schedule(&mut self, block: &Block) {
        match block.since.timeline {
            Some(timeline) => {
                self.timelines[timeline].due.push(block.key());
                self.timelines[timeline].last_use = block.since.clock;
            }
            None => self.unarmed.push(block.key()),
        }
    }

    pub fn return_entry(&mut self, entry: u32, ended: Point) {
        self.spare_entries.push_back((entry, ended));
    }

    /// The ticket that a launch comes after, if it needs no service of its own.
    pub fn join_batch(&mut self, timeline: usize, likeness: Option<Likeness>) -> Option<u64> {
        let Timeline { last_use, last_launch, served, ticket, batch, .. } = &mut self.timelines[timeline];
        let is_undisturbed = last_use == last_launch && served == ticket && self.unarmed.is_empty();
        let continues_streak = self.streak.continues(likeness);
        let signature = self.pool_kinds.admit(likeness).filter(|_| !continues_streak);
        let fits_batch = signature.is_some_and(|signature| batch.has_room_for(signature));
        let has_joined = is_undisturbed && (continues_streak || fits_batch);
        batch.note(signature, has_joined);
        has_joined.then_some(*ticket)
    }

    pub fn launched(&mut self, launch: IssuedLaunch) {
        let timeline = &mut self.timelines[launch.timeline];
        (timeline.last_use, timeline.last_launch) = (launch.clock, launch.clock);
        match &launch.arguments {
            Some(arguments) => timeline.due.extend(arguments.iter().map(|argument| argument.block)),
            None => timeline.last_opaque_launch = launch.clock,
        }
        self.pending.note_delay(launch.clock);
        self.history.launched(launch);
    }

    /// The launches that have begun and are not known to have ended.
    pub fn running(&self) -> impl Iterator<Item = &IssuedLaunch> {
        self.history.launches().filter(|launch| {
            let at = |clock| Point { timeline: Some(launch.timeline), clock };
            self.has_passed(at(launch.after)) && !self.has_passed(at(launch.clock))
        })
    }
}
