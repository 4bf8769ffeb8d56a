//! Chooses the blocks that get a guard page although no option asks for one.
//!
//! A bug belongs to a place in the code, so each allocation stack gets guards on its first few blocks, and is then
//! *settled*. Whenever there is time to spare, a *round* unsettles all stacks, and each gets one more. A rare stack
//! thereby gets as many as a busy one. First blocks and rounds have a budget each.

#![forbid(unsafe_code)]

mod budget;
mod history;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cutrace_format::StackId;

use self::budget::Budget;
use super::masks;
use crate::arch::PAGE;
use crate::env::config;
use crate::heap::Request;
use crate::heap::pool::{self, Share, Ticket};
use crate::heap::span::Slot;
use crate::loader::dynamic::Dynamic;
use crate::loader::modules::Module;
use crate::sys::table::mix;
use crate::trace::{self, clock};
use crate::unwind::intern;

const FIRST_BLOCKS: u8 = 8;
/// A guarded block cannot grow in place, and a large one is costly to copy.
const LARGEST_GROWING: usize = 1 << 20;
/// Stacks that have this many innermost frames in common are one site.
const SITE_FRAMES: usize = 5;
/// A thread looks whether a round is due after between this few and this many allocations.
const SHORTEST_INTERVAL: i32 = 16;
const LONGEST_INTERVAL: i32 = 4096;

// The rest are times, in nanoseconds.
const MICROSECOND: u64 = 1000;
/// What may be spent ahead of the budget: the less is known of a block's origin, the more.
const ADVANCE_FOR_NEW_CALLER: u64 = 8000 * MICROSECOND;
const ADVANCE_FOR_NEW_SITE: u64 = 3000 * MICROSECOND;
const ADVANCE_FOR_NEW_STACK: u64 = 2000 * MICROSECOND;
const ADVANCE_FOR_MORE: u64 = 1000 * MICROSECOND;
/// A step that took longer was interrupted, and the time was not ours.
const LONGEST_STEP: u64 = 50 * MICROSECOND;
/// What a step is taken to last without a clock.
const BLIND_STEP: u64 = 3 * MICROSECOND;
/// The costs that cannot be timed where they arise: a trip down the general path, the first touch of a page, and a
/// forked child's own guards.
const LOOK: u64 = 200;
const PAGE_FAULT: u64 = 3 * MICROSECOND / 2;
const FORK: u64 = 400 * MICROSECOND;

static FOR_FIRST_BLOCKS: Budget = Budget::new(30_000 * MICROSECOND);
static FOR_ROUNDS: Budget = Budget::new(200 * MICROSECOND);

/// Where a sandbox forbids the clock, time starts anew and advances with each reading.
fn now() -> u64 {
    static READINGS: AtomicU64 = AtomicU64::new(0);
    if let time @ 1.. = clock::nanoseconds(libc::CLOCK_MONOTONIC) {
        return time;
    }
    let readings = READINGS.fetch_add(1, Relaxed);
    if readings == 0 {
        start_budgets(0);
    }
    readings * BLIND_STEP
}

fn start_budgets(now: u64) {
    FOR_FIRST_BLOCKS.start(now, share_of_time() * 2.0 / 3.0);
    FOR_ROUNDS.start(now, share_of_time() / 3.0);
}

fn share_of_time() -> f64 {
    config::get().later_options.sampling
}

pub fn start() {
    if share_of_time() > 0.0 {
        start_budgets(now());
        pool::start();
        masks::look_at_inherited();
    }
}

/// A network card holds on to the pages that it has been given, and RDMA libraries remember them by their address.
/// They would not learn that a guard has replaced such a page.
pub fn notice_module(module: &Module) {
    const REASON: &str =
        "An RDMA library was loaded, so guard pages were no longer sampled, and plain loads went unchecked.";
    let is_for_rdma = |symbols: Dynamic| symbols.defines(c"ibv_reg_mr") || symbols.defines(c"fi_getinfo");
    if pool::is_open() && module.image.dynamic().is_some_and(is_for_rdma) {
        pool::withdraw(REASON);
    }
}

/// A child goes on with what is left of its parent's budget, so a quick succession of them gets no more than one would.
pub fn after_fork() {
    let now = now();
    for (budget, advance) in [(&FOR_FIRST_BLOCKS, ADVANCE_FOR_NEW_CALLER), (&FOR_ROUNDS, ADVANCE_FOR_MORE)] {
        if budget.allows(now, advance + FORK / 2) {
            budget.spend(now, FORK);
        }
    }
}

pub fn in_forked_child() {
    history::leave_trace();
}

/// Runs the handling of a guard's fault. A bug in a busy loop then gets fewer guards, and does not slow the program.
pub fn paying_for<R>(work: impl FnOnce() -> R) -> R {
    let before = now();
    let result = work();
    FOR_ROUNDS.spend(before, now().saturating_sub(before).min(LONGEST_STEP));
    result
}

/// One thread's part.
pub struct Sampler {
    /// The allocations until it next looks whether a round is due.
    countdown: i32,
    interval: i32,
}

impl Sampler {
    pub const fn new() -> Self {
        Self { countdown: 4 * SHORTEST_INTERVAL, interval: 4 * SHORTEST_INTERVAL }
    }

    /// Whether a block of this stack surely gets no guard. It is all that the fast path pays.
    #[inline(always)]
    pub fn lets_pass(&mut self, stack: StackId) -> bool {
        self.countdown = self.countdown.wrapping_sub(1);
        self.countdown & history::settled_mask(stack) > 0
    }

    /// Allocates the block with a guard, if it is chosen. `capacity` is the size that it is expected to grow to.
    #[inline]
    pub fn allocate(&mut self, request: &Request, capacity: usize, is_importing: bool) -> Option<Slot> {
        let is_growing = capacity > request.size && request.size > LARGEST_GROWING;
        if self.lets_pass(request.stack) || is_growing { None } else { self.consider(request, is_importing) }
    }

    #[inline(never)]
    fn consider(&mut self, request: &Request, is_importing: bool) -> Option<Slot> {
        let stack = request.stack;
        if !pool::is_open() {
            self.countdown = i32::MAX;
            history::settle(stack);
            return None;
        }
        // The first child from the same place has had the guards on the blocks that prepare its exec.
        if trace::current().is_some_and(|file| file.is_draft()) {
            return None;
        }
        let now = now();
        if self.countdown <= 0 {
            self.start_round_if_due(now);
        }
        if history::settled_mask(stack) != 0 {
            return None;
        }
        let earlier = history::count_block(stack);
        let slot = choose(request, earlier, now, is_importing).and_then(|ticket| guard(request, ticket, earlier, now));
        if slot.is_none() || earlier + 1 >= FIRST_BLOCKS {
            history::settle(stack);
        }
        if slot.is_none() && earlier > 0 {
            FOR_ROUNDS.spend(now, LOOK);
        } else if earlier >= FIRST_BLOCKS {
            // A program with time to spare must not turn the pool over faster than the quarantine.
            self.countdown = self.countdown.saturating_add((share_of_time().recip() as i32).min(LONGEST_INTERVAL));
        }
        slot
    }

    fn start_round_if_due(&mut self, started: u64) {
        if FOR_ROUNDS.allows(started, 0) {
            history::unsettle_all();
            FOR_ROUNDS.spend(started, LOOK + now().saturating_sub(started).min(LONGEST_STEP));
            self.interval = (self.interval / 2).max(SHORTEST_INTERVAL);
        } else {
            self.interval = (self.interval * 2).min(LONGEST_INTERVAL);
        }
        // A fixed one could fall into step with a loop, and miss the same blocks every time.
        let chance = (mix(started, 0) >> 40) as i32;
        self.countdown = self.interval / 2 + chance % self.interval;
    }
}

fn budget_of(share: Share) -> &'static Budget {
    if share == Share::First { &FOR_FIRST_BLOCKS } else { &FOR_ROUNDS }
}

/// `earlier` blocks of the stack have been looked at.
fn choose(request: &Request, earlier: u8, now: u64, is_importing: bool) -> Option<Ticket> {
    let share = if earlier < FIRST_BLOCKS { Share::First } else { Share::Later };
    // An interpreter has thousands of sites, which must not crowd out the library that it loads late.
    let novelty = if share == Share::First { history::novelty(request.stack) } else { 0 };
    let site = (intern::hash_of_innermost(request.stack, SITE_FRAMES) >> 48) as u16;
    let ticket = Ticket { share, site, library: history::library_of(request.stack, novelty) };
    let advance = match earlier {
        _ if novelty > 0 => ADVANCE_FOR_NEW_CALLER,
        0..FIRST_BLOCKS if ticket.is_of_new_site() => ADVANCE_FOR_NEW_SITE,
        0 => ADVANCE_FOR_NEW_STACK,
        _ => ADVANCE_FOR_MORE,
    };
    // Most of what an import allocates lasts for good.
    let reserves = if is_importing { 0 } else { novelty };
    pool::admit(request, ticket, reserves).filter(|_| budget_of(share).allows(now, advance))
}

fn guard(request: &Request, ticket: Ticket, earlier: u8, started: u64) -> Option<Slot> {
    let slot = pool::allocate(request, ticket)?;
    history::count_guarded(request.stack);
    // Shutting the block will cost as much again. A stack's later blocks would have had pages that are there already.
    let calls = 2 * now().saturating_sub(started).min(LONGEST_STEP);
    let faults = if earlier == 0 { 0 } else { (request.size / PAGE) as u64 };
    budget_of(ticket.share).spend(started, calls + faults * PAGE_FAULT);
    Some(slot)
}
