//! Memory over time, in bounded space.

/// Once there are more spans than this, they get twice as long.
const MAX_SPANS: usize = 1024;

/// Live bytes of each of the [`REGIONS`](super::REGIONS).
pub type Levels = [u64; 4];

#[derive(Debug, Clone, Copy)]
struct Span {
    first_micros: u64,
    last_micros: u64,
    highest: Levels,
    last: Levels,
}

/// Live bytes over time. However coarse it gets, it keeps every peak.
#[derive(Debug, Clone, Default)]
pub struct Timeline {
    spans: Vec<Span>,
    /// A span covers the times that agree above this bit.
    shift: u32,
}

impl Timeline {
    /// `micros` must not fall.
    #[inline]
    pub(super) fn set(&mut self, micros: u64, region: usize, bytes: u64) {
        if self.spans.last().is_none_or(|span| span.first_micros >> self.shift != micros >> self.shift) {
            self.open_span(micros);
        }
        if let Some(span) = self.spans.last_mut() {
            span.highest[region] = span.highest[region].max(bytes);
            (span.last[region], span.last_micros) = (bytes, micros);
        }
    }

    #[cold]
    fn open_span(&mut self, micros: u64) {
        let last = self.spans.last().map_or([0; 4], |span| span.last);
        self.spans.push(Span { first_micros: micros, last_micros: micros, highest: last, last });
        while self.spans.len() > MAX_SPANS {
            self.shift += 1;
            self.spans.dedup_by(|later, earlier| {
                let joins = later.first_micros >> self.shift == earlier.first_micros >> self.shift;
                if joins {
                    let highest = std::array::from_fn(|region| earlier.highest[region].max(later.highest[region]));
                    *earlier = Span { first_micros: earlier.first_micros, highest, ..*later };
                }
                joins
            });
        }
    }

    /// Microseconds since the process image's start, and the levels from then on.
    pub fn steps(&self) -> impl Iterator<Item = (u64, Levels)> + '_ {
        self.spans.iter().flat_map(|span| {
            let fall = if span.last == span.highest { None } else { Some((span.last_micros, span.last)) };
            std::iter::once((span.first_micros, span.highest)).chain(fall)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_stays_small_and_keeps_a_brief_peak() {
        let mut timeline = Timeline::default();
        (0..100_000).for_each(|micros| timeline.set(micros, 1, if micros == 777 { 5000 } else { micros % 10 }));
        let steps: Vec<_> = timeline.steps().collect();
        assert!(steps.len() <= 2 * MAX_SPANS && steps.is_sorted_by_key(|(micros, _)| *micros));
        assert_eq!(steps.iter().map(|(_, levels)| levels[1]).max(), Some(5000));
        assert_eq!(steps.last().map(|(_, levels)| *levels), Some([0, 9, 0, 0]));
    }
}
