//! Decides what a service does.

#![forbid(unsafe_code)]

use std::sync::Arc;

use super::checker::DeviceChecker;
use super::context::{ContextState, PRIVATE};
use super::history::{Argument, IssuedService, Sweep};
use super::protocol::{ORDERS, Order, Phase};
use super::staging::Staging;
use crate::cuda::memory::block::{Backing, Block, Key, Point};
use crate::cuda::memory::quarantine::Evict;
use crate::cuda::memory::table::BlockTable;

/// With no more entries than this, a sweep costs as little as a look at the arguments.
const CHEAP_SWEEP: u32 = 384;
const SERVICES_BETWEEN_SWEEPS: u32 = 256;
/// Copies make a sweep only of this many blocks, except the last one.
const COPIED_SWEEP: usize = 64;

#[derive(Debug, Clone, Copy, Default)]
pub struct ServiceRequest<'a> {
    /// The service runs even if nothing is due, because a launch follows it.
    pub before_launch: bool,
    pub arguments: &'a [Argument],
    pub sweep: Sweep,
    pub evict: Evict,
    /// The program's call may wait for the whole device, as most frees do.
    pub may_wait: bool,
    /// A block to retire, which goes back to the driver without quarantine.
    pub retire: Option<Key>,
}

impl<'a> ServiceRequest<'a> {
    pub fn launch(arguments: Option<&'a [Argument]>) -> Self {
        let sweep = if arguments.is_some() { Sweep::None } else { Sweep::Device };
        Self { before_launch: true, arguments: arguments.unwrap_or_default(), sweep, ..Self::default() }
    }

    pub fn sweep(sweep: Sweep) -> Self {
        Self { sweep, ..Self::default() }
    }

    /// For a call that has just waited for the whole context.
    pub fn after_waiting() -> Self {
        Self { sweep: Sweep::Device, may_wait: true, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Visit {
    pub order: Order,
    /// For copies: the block's phase before, and where its zones are copied to.
    pub had: Phase,
    pub cell: Option<usize>,
}

pub struct Service {
    pub checker: Arc<DeviceChecker>,
    pub ticket: u64,
    pub visits: Vec<Visit>,
    pub sweep: Sweep,
    pub entries: u32,
    pub by_copies: bool,
    /// The table is rebuilt first, after a time of checking by copies.
    pub rebuilds: bool,
    /// The blocks that go back to the driver after it.
    pub evicted: Vec<Block>,
}

pub struct Planner<'a> {
    pub context: &'a mut ContextState,
    pub table: &'a mut BlockTable,
    pub timeline: usize,
    pub ticket: u64,
    /// Whether kernels of ours would show in a profile. `None` leaves the way of checking as it is.
    pub profiled: Option<bool>,
}

impl Planner<'_> {
    pub fn plan(mut self, request: ServiceRequest) -> Option<Service> {
        let rebuilds = self.choose_means();
        let by_copies = self.context.staging.is_some();
        let mut keys = Vec::with_capacity(ORDERS);
        let (unserved, sweep) = self.take_timelines(request, &mut keys);
        let victims = self.victims(request);
        let has_blocks = !keys.is_empty() || !victims.is_empty() || !request.arguments.is_empty();
        let arms = self.timeline == PRIVATE && !self.context.unarmed.is_empty();
        if !(has_blocks || arms || unserved || sweep != Sweep::None || request.before_launch || rebuilds) {
            return None;
        }
        keys.append(&mut self.context.unarmed);
        keys.extend(request.arguments.iter().map(|argument| argument.block));
        keys.dedup();
        let sweep = if rebuilds { self.list_all(&mut keys) } else { self.choose_sweep(sweep, &mut keys) };
        keys.sort_unstable();
        keys.dedup();
        keys.retain(|key| !victims.contains(key));

        let orders = keys.into_iter().map(|key| (key, None)).chain(victims.iter().map(|key| (*key, Some(Phase::Dead))));
        let is_thorough = request.sweep == Sweep::All;
        let visits: Vec<_> = orders.filter_map(|(key, phase)| self.visit(key, phase, sweep, is_thorough)).collect();
        let evicted = self.retire(&victims, request.retire);
        let looked = visits.iter().filter(|visit| !by_copies || visit.cell.is_some());
        let visited = looked.map(|visit| visit.order.generation()).collect();
        let Self { context, timeline, ticket, .. } = self;
        context.history.served(IssuedService { ticket, timeline, horizon: context.synced, sweep, visited });
        let own = &mut context.timelines[timeline];
        (own.last_use, own.served, own.ticket) = (ticket, ticket, ticket);
        own.services_since_sweep += 1;
        if sweep != Sweep::None {
            (own.swept, own.services_since_sweep) = (ticket, 0);
        }
        let entries = if sweep == Sweep::None { 0 } else { context.entries };
        Some(Service { checker: context.checker.clone(), ticket, visits, sweep, entries, by_copies, rebuilds, evicted })
    }

    /// Switches between the kernel and copies, and says whether the kernel takes over again.
    fn choose_means(&mut self) -> bool {
        let context = &mut *self.context;
        let Some(profiled) = self.profiled else { return false };
        if profiled || !context.checker.has_kernels() {
            context.staging.get_or_insert_default();
            return false;
        }
        let is_quiet = self.timeline == PRIVATE && context.all_idle();
        context.staging.take_if(|staging| is_quiet && staging.is_empty()).is_some()
    }

    /// Takes over what is due on this timeline; the private timeline does so for all that have come to rest.
    /// Returns whether a launch awaits its check, and the sweep that is called for.
    fn take_timelines(&mut self, request: ServiceRequest, keys: &mut Vec<Key>) -> (bool, Sweep) {
        let (mut unserved, mut sweep) = (false, if request.sweep == Sweep::All { Sweep::All } else { Sweep::None });
        let range =
            if self.timeline == PRIVATE { 0..self.context.timelines.len() } else { self.timeline..self.timeline + 1 };
        for index in range {
            if index != self.timeline && !self.context.is_idle(index) {
                continue;
            }
            let timeline = &mut self.context.timelines[index];
            keys.append(&mut timeline.due);
            unserved |= timeline.last_launch > timeline.served;
            let is_overdue = timeline.last_opaque_launch > timeline.swept
                || timeline.services_since_sweep >= SERVICES_BETWEEN_SWEEPS;
            if timeline.last_launch > timeline.swept && (is_overdue || request.sweep != Sweep::None) {
                sweep = sweep.max(Sweep::Device);
                (timeline.swept, timeline.services_since_sweep) = (self.ticket, 0);
            }
            timeline.served = self.ticket;
        }
        (unserved, sweep)
    }

    fn own_blocks(&self) -> impl Iterator<Item = &Block> {
        self.table.iter().filter(|block| block.context == self.context.handle && block.entry.is_some())
    }

    /// Has every block entered in the table afresh, with the zones that it has.
    fn list_all(&mut self, keys: &mut Vec<Key>) -> Sweep {
        for block in self.table.iter_mut().filter(|block| block.context == self.context.handle) {
            block.prefilled |= block.phase != Phase::Bare;
            block.phase = Phase::Bare;
            keys.push(block.key());
        }
        Sweep::None
    }

    /// Settles on a sweep. Where there is none, adds the blocks that must be visited instead.
    fn choose_sweep(&self, wanted: Sweep, keys: &mut Vec<Key>) -> Sweep {
        if self.context.staging.is_none() {
            let is_cheap = self.context.entries <= CHEAP_SWEEP || keys.len() > 4 * ORDERS;
            if is_cheap || wanted != Sweep::None {
                return wanted.max(Sweep::Device);
            }
        } else if wanted != Sweep::None {
            let limit = if wanted == Sweep::All { usize::MAX } else { COPIED_SWEEP };
            let eligible = |block: &&Block| wanted == Sweep::All || !(block.segment || block.host_visible());
            let all: Vec<_> =
                self.own_blocks().filter(eligible).map(Block::key).take(limit.saturating_add(1)).collect();
            if all.len() <= limit {
                keys.extend(all);
            }
        }
        // The launches' own blocks are visited with the aprons in front of them.
        for index in 0..keys.len() {
            let block = self.table.get(keys[index]).filter(|block| block.layout.lead == 0);
            let block = block.filter(|block| !(block.segment && self.context.staging.is_some()));
            keys.extend(block.and_then(|block| self.table.apron_before(block)).map(Block::key));
        }
        Sweep::None
    }

    fn victims(&mut self, request: ServiceRequest) -> Vec<Key> {
        let (timeline, table) = (self.timeline, &*self.table);
        let mut victims = Vec::from_iter(request.retire);
        let mut quarantines = [&mut self.context.held_on_streams, &mut self.context.held].map(std::mem::take);
        let context = &*self.context;
        let can_go = |key| {
            table.get(key).is_none_or(|block| {
                context.follows(timeline, block.since)
                    && (context.staging.is_none() || context.follows(timeline, block.ordered))
                    && (timeline != PRIVATE || request.may_wait || !block.backing.waits_when_freed())
                    // Work that the free has overtaken would fault on an unmapped block.
                    && (block.backing != Backing::Guarded || block.users.iter().all(|user| context.has_passed(*user)))
            })
        };
        if timeline != PRIVATE || request.evict == Evict::All {
            quarantines[0].evict(request.evict, can_go, &mut victims);
        }
        if timeline == PRIVATE {
            quarantines[1].evict(request.evict, can_go, &mut victims);
        }
        [self.context.held_on_streams, self.context.held] = quarantines;
        victims
    }

    /// The order for one block, unless the sweep sees to it or this timeline must keep off it.
    fn visit(&mut self, key: Key, forced: Option<Phase>, sweep: Sweep, is_thorough: bool) -> Option<Visit> {
        let (context, timeline) = (&mut *self.context, self.timeline);
        let block = self.table.get_mut(key).filter(|block| block.context == context.handle && block.entry.is_some())?;
        let has_claim = context.follows(timeline, block.since);
        let natural = if block.freed.is_some() { Phase::Poisoned } else { Phase::Armed };
        let phase = forced.unwrap_or(if has_claim { natural } else { Phase::Bare });
        let is_settled = context.follows(timeline, block.ordered);
        let (had, rises) =
            (block.phase.max(if block.prefilled { Phase::Armed } else { Phase::Bare }), phase > block.phase);
        let here = Point { timeline: Some(timeline), clock: self.ticket };
        let mut cell = None;
        if let Some(staging) = &mut context.staging {
            if !Staging::may_touch(block, timeline, has_claim && is_settled) {
                return None;
            }
            if had != Phase::Bare && (!block.segment || rises || is_thorough) {
                cell = staging.reserve(block.order(had), here, &context.checker);
            }
            if block.backing == Backing::Pool {
                block.ordered = here;
            }
        } else if !rises && is_settled && sweep >= if block.host_visible() { Sweep::All } else { Sweep::Device } {
            return None;
        }
        if rises {
            (block.phase, block.ordered) = (phase, here);
        }
        Some(Visit { order: block.order(phase), had, cell })
    }

    /// Frees the victims' entries, and takes all but `kept` out of the table.
    fn retire(&mut self, victims: &[Key], kept: Option<Key>) -> Vec<Block> {
        for key in victims {
            if let Some(entry) = self.table.get_mut(*key).and_then(|block| block.entry.take()) {
                self.context.return_entry(entry, Point { timeline: Some(self.timeline), clock: self.ticket });
            }
        }
        let mut evicted = Vec::new();
        for key in victims.iter().filter(|key| kept != Some(**key)) {
            match self.table.get_mut(*key) {
                // Its addresses stay reserved, and go on meaning it.
                Some(block) if block.backing == Backing::Guarded => {
                    block.is_unmapped = true;
                    evicted.push(block.clone());
                }
                _ => evicted.extend(self.table.release(*key)),
            }
        }
        evicted
    }
}
