//! A share of the passing time, to be spent on guards.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// All times are in nanoseconds. What has been spent is kept as the moment at which it will have been earned, so that
/// one word is the whole state.
pub struct Budget {
    earned_at: AtomicU64,
    /// The time that it takes to earn one nanosecond.
    price: AtomicU64,
    most_saved: u64,
}

impl Budget {
    pub const fn new(most_saved: u64) -> Self {
        Self { earned_at: AtomicU64::new(0), price: AtomicU64::new(1), most_saved }
    }

    pub fn start(&self, now: u64, share: f64) {
        self.earned_at.store(now, Relaxed);
        self.price.store(share.recip().ceil().min(u32::MAX.into()) as u64, Relaxed);
    }

    fn time_to_earn(&self, cost: u64) -> u64 {
        cost.saturating_mul(self.price.load(Relaxed))
    }

    /// Whether no more than `advance` has been spent beyond what is earned.
    pub fn allows(&self, now: u64, advance: u64) -> bool {
        self.earned_at.load(Relaxed) <= now.saturating_add(self.time_to_earn(advance))
    }

    pub fn spend(&self, now: u64, cost: u64) {
        let earliest = now.saturating_sub(self.time_to_earn(self.most_saved));
        let later = |earned_at: u64| Some(earned_at.max(earliest).saturating_add(self.time_to_earn(cost)));
        let _ = self.earned_at.fetch_update(Relaxed, Relaxed, later);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Spends 10 whenever it may, at each of these moments.
    fn spent(budget: &Budget, moments: impl Iterator<Item = u64>, advance: u64) -> usize {
        10 * moments.filter(|now| budget.allows(*now, advance)).inspect(|now| budget.spend(*now, 10)).count()
    }

    #[test]
    fn a_greedy_user_gets_the_share_and_the_advance() {
        let budget = Budget::new(0);
        budget.start(5000, 0.02);
        assert_eq!(spent(&budget, 5000..105_000, 500), 2000 + 500);
    }

    #[test]
    fn an_idle_hour_saves_only_so_much() {
        let budget = Budget::new(300);
        budget.start(0, 0.02);
        assert_eq!(spent(&budget, std::iter::repeat_n(3_600_000_000_000, 1000), 0), 300 + 10);
    }
}
