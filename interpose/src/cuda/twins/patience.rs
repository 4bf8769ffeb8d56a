//! How long a launch gives a busy context to come to rest, so that its twin can be loaded.
//!
//! Queued work usually ends soon. It may also be waiting for this very launch, or never end, so each vain attempt
//! is followed by a long pause, and after a few there are only glances.

#![forbid(unsafe_code)]

const MILLISECOND: u64 = 1_000_000;
/// Enough to see that an idle context is idle.
pub const GLANCE: u64 = 2 * MILLISECOND;
const STEPS_WHEN_SAMPLING: &[u64] = &[50 * MILLISECOND, 200 * MILLISECOND, 800 * MILLISECOND];
const STEPS_FOR_ALL: &[u64] = &[2000 * MILLISECOND];
/// A pause is this many times the attempt before it.
const PAUSE: u64 = 32;

/// All times are in nanoseconds.
#[derive(Debug, Default)]
pub struct Patience {
    failures: usize,
    next_step: u64,
    next_glance: u64,
}

impl Patience {
    /// How long an attempt may take now, if there is to be one. A kernel's first launch always has one.
    pub fn grant(&self, checks_all: bool, is_first: bool, now: u64) -> Option<u64> {
        let steps = if checks_all { STEPS_FOR_ALL } else { STEPS_WHEN_SAMPLING };
        match steps.get(self.failures) {
            Some(step) if now >= self.next_step => Some(*step),
            _ if is_first || now >= self.next_glance => Some(GLANCE),
            _ => None,
        }
    }

    pub fn ran_out(&mut self, granted: u64, now: u64) {
        self.next_glance = now + PAUSE * GLANCE;
        if granted > GLANCE {
            self.failures += 1;
            self.next_step = now + PAUSE * granted;
        }
    }

    pub fn was_rewarded(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_context_that_never_rests_costs_little() {
        for checks_all in [false, true] {
            let (mut patience, mut now, mut waited) = (Patience::default(), 0, 0);
            while now < 100_000 * MILLISECOND {
                if let Some(granted) = patience.grant(checks_all, false, now) {
                    (now, waited) = (now + granted, waited + granted);
                    patience.ran_out(granted, now);
                }
                now += MILLISECOND / 10;
            }
            assert!((now / 50..now / 19).contains(&waited), "{waited} of {now}");
        }
    }

    #[test]
    fn a_new_kernel_gets_a_glance_during_a_pause() {
        let mut patience = Patience::default();
        patience.ran_out(STEPS_WHEN_SAMPLING[0], 0);
        assert_eq!([false, true].map(|is_first| patience.grant(false, is_first, 1)), [None, Some(GLANCE)]);
        patience.was_rewarded();
        assert_eq!(patience.grant(false, false, 1), Some(STEPS_WHEN_SAMPLING[0]));
    }
}
