//! What is known of one CUDA context: its streams' progress, and the slots of its table.

use std::collections::VecDeque;
use std::sync::Arc;

use super::checker::Checker;
use super::history::{History, Issued};
use super::protocol::{Damage, LANES, SLOTS};
use super::staging::Staging;
use super::streak::{Likeness, Streak};
use crate::cuda::memory::block::{Block, Key, Point};
use crate::cuda::memory::quarantine::Quarantine;
use crate::cuda::types::Handle;

/// The lane of cutrace's own stream.
pub const PRIVATE: usize = 0;

/// A stream. All its times are readings of the process's one clock.
#[derive(Debug, Default)]
pub struct Lane {
    stream_id: Option<u64>,
    last_seen: u64,
    /// Its last launch, allocation, free or service.
    pub last_use: u64,
    pub last_launch: u64,
    /// Its last launch whose arguments are unknown.
    pub last_opaque_launch: u64,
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
}

pub struct Context {
    pub handle: Handle,
    pub device: u16,
    pub checker: Arc<Checker>,
    pub lanes: Vec<Lane>,
    /// The program has waited for everything on every lane before this time.
    pub synced: u64,
    /// How many slots were ever in use.
    pub slots: u32,
    /// Slots, and where their last owner's end was ordered.
    spare_slots: VecDeque<(u32, Point)>,
    /// Blocks that any lane may arm.
    pub unarmed: Vec<Key>,
    /// Freed blocks that can go back in stream order.
    pub held_on_streams: Quarantine,
    /// Freed blocks that go back while the program is waiting anyway.
    pub held: Quarantine,
    pub history: History,
    streak: Streak,
    /// Damage whose service may have more to report.
    pub early: Vec<Damage>,
    /// Present while zones are checked by copies, during which the table is not kept up.
    pub staging: Option<Staging>,
}

impl Context {
    pub fn new(handle: Handle, device: u16, checker: Checker) -> Self {
        Self {
            handle,
            device,
            checker: Arc::new(checker),
            lanes: vec![Lane::default()],
            synced: 0,
            slots: 0,
            spare_slots: VecDeque::new(),
            unarmed: Vec::new(),
            held_on_streams: Quarantine::default(),
            held: Quarantine::default(),
            history: History::default(),
            streak: Streak::default(),
            early: Vec::new(),
            staging: None,
        }
    }

    /// Whether the device has passed the point.
    fn has_passed(&self, point: Point) -> bool {
        point.lane.is_none_or(|lane| {
            self.synced.max(self.lanes[lane].synced) >= point.clock || self.checker.done(lane) >= point.clock
        })
    }

    /// Whether what is given to `lane` now comes after the point.
    pub fn follows(&self, lane: usize, point: Point) -> bool {
        point.lane == Some(lane) || self.has_passed(point)
    }

    pub fn is_idle(&self, lane: usize) -> bool {
        self.has_passed(Point { lane: Some(lane), clock: self.lanes[lane].last_use })
    }

    pub fn all_idle(&self) -> bool {
        (0..self.lanes.len()).all(|lane| self.is_idle(lane))
    }

    /// A stream's lane. When all are taken, the idle one that was seen longest ago changes hands.
    pub fn lane_for(&mut self, stream_id: u64, now: u64) -> Option<usize> {
        let lane = match self.lanes.iter().position(|lane| lane.stream_id == Some(stream_id)) {
            Some(lane) => lane,
            None if self.lanes.len() < LANES => {
                self.lanes.push(Lane::default());
                self.lanes.len() - 1
            }
            None => (1..LANES).filter(|lane| self.is_idle(*lane)).min_by_key(|lane| self.lanes[*lane].last_seen)?,
        };
        (self.lanes[lane].stream_id, self.lanes[lane].last_seen) = (Some(stream_id), now);
        Some(lane)
    }

    /// Gives a new block a slot, and has its zones filled before the next launch.
    pub fn admit(&mut self, block: &mut Block) {
        let reusable = self.spare_slots.front().is_some_and(|(_, ended)| self.has_passed(*ended));
        block.slot = if reusable {
            self.spare_slots.pop_front().map(|(slot, _)| slot)
        } else if self.slots < SLOTS {
            self.slots += 1;
            Some(self.slots - 1)
        } else {
            return;
        };
        self.schedule(block);
    }

    /// Has the block visited once its allocation or free has taken effect.
    pub fn schedule(&mut self, block: &Block) {
        match block.since.lane {
            Some(lane) => {
                self.lanes[lane].due.push(block.key());
                self.lanes[lane].last_use = block.since.clock;
            }
            None => self.unarmed.push(block.key()),
        }
    }

    pub fn return_slot(&mut self, slot: u32, ended: Point) {
        self.spare_slots.push_back((slot, ended));
    }

    /// The ticket that a launch comes after, if it needs no service of its own.
    pub fn join_batch(&mut self, lane: usize, likeness: Option<Likeness>) -> Option<u64> {
        let Lane { last_use, last_launch, served, ticket, .. } = self.lanes[lane];
        let is_undisturbed = last_use == last_launch && served == ticket && self.unarmed.is_empty();
        (self.streak.continues(likeness) && is_undisturbed).then_some(ticket)
    }

    pub fn launched(&mut self, launch: Issued) {
        let lane = &mut self.lanes[launch.lane];
        (lane.last_use, lane.last_launch) = (launch.clock, launch.clock);
        match &launch.arguments {
            Some(arguments) => lane.due.extend(arguments.iter().map(|argument| argument.block)),
            None => lane.last_opaque_launch = launch.clock,
        }
        self.history.launched(launch);
    }

    /// The launches that have begun and are not known to have ended.
    pub fn running(&self) -> impl Iterator<Item = &Issued> {
        self.history.launches().filter(|launch| {
            let at = |clock| Point { lane: Some(launch.lane), clock };
            self.has_passed(at(launch.after)) && !self.has_passed(at(launch.clock))
        })
    }
}
