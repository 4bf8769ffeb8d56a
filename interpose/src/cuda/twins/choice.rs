//! Which launches are checked under `--check-launches sampled`, and what that may cost.
//!
//! A kernel's time is not known without waiting for it, so the device's share is counted in launches: a check of
//! one launch in a hundred takes a hundredth of the device's time, whatever the kernels are. The host's share is
//! measured. The sample is the same in every run.

#![forbid(unsafe_code)]

use crate::sys::table::{Table, mix};

const MILLISECOND: u64 = 1_000_000;
const ALLOWANCE_FOR_BUILDING: u64 = 1000 * MILLISECOND;
const ALLOWANCE_FOR_LAUNCHING: u64 = 100 * MILLISECOND;
/// How many launches of each shape are checked at first.
const FIRST_LAUNCHES: u8 = 4;
/// How many such launches are checked beyond their share.
const ALLOWANCE_OF_FIRST_LAUNCHES: f64 = 1024.0;
const MOST_SHAPES: usize = 1 << 16;
/// A new twin takes every launch until it has run this many threads, so small programs are checked in full.
const OPENING_THREADS: u64 = 1 << 20;
const LEAST_THREADS: u64 = 4096;
/// Few threads may still run for long.
const OPENING_TIME: u64 = 1000 * MILLISECOND;

/// What the host spends time on. Each has its own account, so that a large build does not idle the twins that exist.
#[derive(Debug, Clone, Copy)]
pub enum Expense {
    Building,
    Launching,
}

/// All times are in nanoseconds.
pub struct Budget {
    opened: Option<u64>,
    spent: [u64; 2],
}

impl Budget {
    pub const fn new() -> Self {
        Self { opened: None, spent: [0; 2] }
    }

    /// What is left to spend. Without a `share` there is no limit.
    pub fn credit(&mut self, expense: Expense, share: Option<f64>, now: u64) -> u64 {
        let Some(share) = share else { return u64::MAX };
        let (allowance, part) = match expense {
            Expense::Building => (ALLOWANCE_FOR_BUILDING, 2.0 / 3.0),
            Expense::Launching => (ALLOWANCE_FOR_LAUNCHING, 1.0 / 3.0),
        };
        let elapsed = now.saturating_sub(*self.opened.get_or_insert(now));
        (allowance + (elapsed as f64 * share * part) as u64).saturating_sub(self.spent[expense as usize])
    }

    pub fn spend(&mut self, expense: Expense, time: u64) {
        self.spent[expense as usize] += time;
    }
}

/// What is left of a twin's first moments.
#[derive(Debug, Clone, Copy)]
pub struct Opening {
    threads: u64,
    ends: u64,
}

impl Opening {
    pub fn new(now: u64) -> Self {
        Self { threads: OPENING_THREADS, ends: now + OPENING_TIME }
    }

    fn admits(&mut self, threads: u64, now: u64) -> bool {
        let Some(left) = self.threads.checked_sub(threads.max(LEAST_THREADS)) else { return false };
        self.threads = left;
        now < self.ends
    }
}

/// Half of the share goes to the first launches of each shape, and half to a sample of the rest.
pub struct Sampler {
    /// How many launches of each shape were checked, by a hash of it.
    shapes: Table<u8>,
    first_launches_left: f64,
    launches: u64,
}

impl Sampler {
    pub const fn new() -> Self {
        Self { shapes: Table::new(), first_launches_left: ALLOWANCE_OF_FIRST_LAUNCHES, launches: 0 }
    }

    /// Counts a launch of a kernel that has a twin, and says whether to check it. `shape` is not zero.
    pub fn chooses(&mut self, shape: u64, threads: u64, opening: &mut Opening, share: f64, now: u64) -> bool {
        self.launches += 1;
        self.first_launches_left = ALLOWANCE_OF_FIRST_LAUNCHES.min(self.first_launches_left + share / 2.0);
        let checked = self.shapes.get(shape).copied().unwrap_or(0);
        let is_opening = opening.admits(threads, now);
        // A shape's very first launch is worth the most, so the others leave room for it.
        let reserve = if checked == 0 { 1.0 } else { ALLOWANCE_OF_FIRST_LAUNCHES / 2.0 };
        if checked < FIRST_LAUNCHES && (is_opening || self.first_launches_left >= reserve) {
            if self.shapes.len() >= MOST_SHAPES {
                self.shapes.clear();
            }
            self.shapes.insert(shape, checked + 1);
            self.first_launches_left -= if is_opening { 0.0 } else { 1.0 };
            return true;
        }
        // Every n-th launch would always be the same kernel of a loop.
        let chance = (mix(mix(self.launches, 1), self.launches) >> 32) as f64 / 2f64.powi(32);
        is_opening || share >= 1.0 || chance < share / 2.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: u64 = 1 << 24;

    /// Which of these launches, given by their shapes, are checked.
    fn checked(shapes: impl Iterator<Item = u64>, threads: u64, share: f64) -> Vec<usize> {
        let (mut sampler, mut opening) = (Sampler::new(), Opening::new(0));
        let chosen = shapes.enumerate().filter(|(_, shape)| sampler.chooses(*shape, threads, &mut opening, share, 0));
        chosen.map(|(index, _)| index).collect()
    }

    #[test]
    fn a_long_run_is_checked_at_first_and_then_within_the_share() {
        let chosen = checked(std::iter::repeat_n(1, 100_000), LARGE, 0.03);
        assert_eq!(chosen[..4], [0, 1, 2, 3]);
        assert!((1300..1700).contains(&chosen.len()), "{}", chosen.len());
        assert_eq!(checked(std::iter::repeat_n(1, 500), LARGE, 1.0).len(), 500);
    }

    #[test]
    fn a_new_shape_is_checked_however_late_it_comes() {
        let shapes = std::iter::repeat_n(1, 20_000).chain([2]);
        assert_eq!(checked(shapes, 1024, 0.03).last(), Some(&20_000));
    }

    #[test]
    fn the_sample_reaches_every_kernel_of_a_loop() {
        let late =
            checked((0..100_000).map(|step| 1 + step % 200), LARGE, 0.03).into_iter().filter(|step| *step > 2000);
        assert!(late.map(|step| step % 200).collect::<std::collections::BTreeSet<_>>().len() > 195);
    }

    #[test]
    fn ever_new_shapes_stay_within_the_share() {
        assert!(checked(1..=100_000, LARGE, 0.03).len() < 1024 + 3200);
    }

    #[test]
    fn a_small_program_is_checked_in_full_unless_it_is_slow() {
        assert_eq!(checked(std::iter::repeat_n(1, 256), 128, 0.03).len(), 256);
        assert!(!Opening::new(0).admits(1, OPENING_TIME));
    }

    #[test]
    fn building_stops_at_the_allowance_and_resumes_with_time() {
        let (mut budget, second) = (Budget::new(), 1000 * MILLISECOND);
        assert_eq!(budget.credit(Expense::Building, Some(0.03), 5 * second), second);
        budget.spend(Expense::Building, 2 * second);
        assert_eq!(budget.credit(Expense::Building, Some(0.03), 50 * second), 0);
        assert!(budget.credit(Expense::Launching, Some(0.03), 50 * second) > 0);
        assert!(budget.credit(Expense::Building, Some(0.03), 60 * second) > 0);
        assert_eq!(budget.credit(Expense::Building, None, 0), u64::MAX);
    }
}
