//! A picture of an access against its block. It has no fixed width, and its words are outside it, where they can wrap.

use maud::{Markup, html};

use super::chart::percent;
use crate::names::short_size;
use crate::text::{counted, grouped};

/// The least weight of a stretch, so that one stray byte beside a large block can be seen.
const NARROWEST: f64 = 0.06;
/// The same for the block, which has a figure at each end.
const NARROWEST_BLOCK: f64 = 0.25;
/// A larger size is abbreviated under the block.
const MAX_EXACT_SIZE: u64 = 99_999;

/// What there is to draw. Offsets count from the block's first byte.
pub struct Picture {
    pub block_label: String,
    pub block_size: u64,
    pub freed: bool,
    pub access_label: String,
    pub offset: i64,
    pub size: u64,
}

impl Picture {
    pub fn draw(&self) -> Markup {
        let (block_end, start) = (i128::from(self.block_size), i128::from(self.offset));
        let end = start + i128::from(self.size);
        let mut edges = vec![0, block_end, start, end];
        edges.sort_unstable();
        edges.dedup();
        let span = (edges[edges.len() - 1] - edges[0]).max(1) as f64;
        let stretch = (NARROWEST_BLOCK * span / block_end.max(1) as f64).max(1.0);
        let shares: Vec<_> = edges.windows(2).map(|pair| (pair[1] - pair[0]) as f64 / span).collect();
        let weigh = |(share, from): (&f64, &i128)| {
            let stretched = if (0..block_end).contains(from) { share * stretch } else { *share };
            stretched.max(NARROWEST)
        };
        let weights: Vec<_> = shares.iter().zip(&edges).map(weigh).collect();
        let whole = weights.iter().sum::<f64>().max(NARROWEST);
        let x = |offset| weights[..edges.partition_point(|edge| *edge < offset)].iter().sum::<f64>() / whole;
        let bytes = |from: i128, to: i128| counted((to - from).try_into().unwrap_or(u64::MAX), "byte");
        let parts = [
            (start, end.min(0), Some("before the start")),
            (start.max(0), end.min(block_end), None),
            (start.max(block_end), end, Some("past the end")),
        ];
        let parts = || parts.into_iter().filter(|(from, to, _)| from < to);
        let is_all_stray = self.freed || parts().all(|(.., side)| side.is_some());
        let block_class = if self.freed { "freed" } else { "block" };
        let size =
            if self.block_size > MAX_EXACT_SIZE { short_size(self.block_size) } else { grouped(self.block_size) };
        html! {
            figure.picture {
                svg height="62" role="img" aria-label={ (self.access_label) " against " (self.block_label) } {
                    @for (from, to, side) in parts() {
                        rect class=(if side.is_some() || self.freed { "stray" } else { "inside" }) x=(percent(x(from))) width=(percent(x(to) - x(from))) height="16" {}
                    }
                    rect class=(block_class) x=(percent(x(0))) y="20" width=(percent((x(block_end) - x(0)).max(0.003))) height="24" rx="3" {}
                    text x=(percent(x(0))) y="59" { "0" }
                    @if block_end > 0 { text x=(percent(x(block_end))) y="59" text-anchor="end" { (size) } }
                }
                figcaption.legend {
                    span { i class=(if is_all_stray { "stray" } else { "inside" }) {} (self.access_label) ", at offset " (signed(self.offset)) }
                    @for (from, to, side) in parts() {
                        @if let Some(side) = side { span.bad { i.stray {} (bytes(from, to)) " " (side) } }
                    }
                    span { i class=(block_class) {} (self.block_label) }
                    @if weights != shares { span.muted { "not to scale" } }
                }
            }
        }
    }
}

fn signed(offset: i64) -> String {
    format!("{}{}", if offset < 0 { "−" } else { "" }, grouped(offset.unsigned_abs()))
}
