//! A picture of an access against its block.

use maud::{Markup, html};

use crate::text::{counted, grouped};

const WIDTH: f64 = 1000.0;
const MARGIN: f64 = 40.0;
/// The least weight of a stretch, so that one stray byte beside a large block can be seen.
const NARROWEST: f64 = 0.09;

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
        let shares: Vec<_> = edges.windows(2).map(|pair| (pair[1] - pair[0]) as f64 / span).collect();
        let weight = |edges: usize| shares[..edges].iter().map(|share| share.max(NARROWEST)).sum::<f64>();
        let scale = (WIDTH - 2.0 * MARGIN) / weight(shares.len()).max(NARROWEST);
        let x = |offset| (MARGIN + scale * weight(edges.partition_point(|edge| *edge < offset))).round();
        let label_at = |from, to, y: u32, class: &str, text: &str| {
            let middle = (x(from) + x(to)) / 2.0;
            // About half of the text's width, so that it stays in the picture.
            let reach = (3.7 * text.chars().count() as f64).min(WIDTH / 2.0);
            html! { text class=(class) x=(middle.clamp(reach, WIDTH - reach)) y=(y) text-anchor="middle" { (text) } }
        };
        let bytes = |from: i128, to: i128| counted((to - from).try_into().unwrap_or(u64::MAX), "byte");
        let parts = [
            (start, end.min(0), Some("before")),
            (start.max(0), end.min(block_end), None),
            (start.max(block_end), end, Some("past the end")),
        ];
        html! {
            .drawing {
                svg.picture viewBox={ "0 0 " (WIDTH) " 130" } role="img" aria-label={ (self.access_label) " against " (self.block_label) } {
                    @for edge in &edges {
                        line.edge x1=(x(*edge)) x2=(x(*edge)) y1="24" y2="94" {}
                        text x=(x(*edge)) y="108" text-anchor="middle" { (offset_label(*edge)) }
                    }
                    (label_at(start, end, 17, "label", &self.access_label))
                    rect class=(if self.freed { "freed" } else { "block" }) x=(x(0)) y="52" width=((x(block_end) - x(0)).max(2.0)) height="34" rx="4" {}
                    (label_at(0, block_end, 74, "label", &self.block_label))
                    @for (from, to, stray) in parts.into_iter().filter(|(from, to, _)| from < to) {
                        rect class=(if stray.is_some() || self.freed { "stray" } else { "inside" }) x=(x(from)) y="26" width=(x(to) - x(from)) height="18" {}
                        @if let Some(side) = stray {
                            (label_at(from, to, 125, "stray-label", &format!("{} {side}", bytes(from, to))))
                        }
                    }
                    @if shares.iter().any(|share| *share < NARROWEST) && self.offset >= 0 {
                        text x=(MARGIN) y="125" { "not to scale" }
                    } @else if shares.iter().any(|share| *share < NARROWEST) {
                        text x=(WIDTH / 2.0) y="125" text-anchor="middle" { "not to scale" }
                    }
                }
            }
        }
    }
}

fn offset_label(offset: i128) -> String {
    match u64::try_from(offset.unsigned_abs()) {
        Ok(distance) if distance < 1 << 40 => format!("{}{}", if offset < 0 { "−" } else { "" }, grouped(distance)),
        _ => format!("{:.1e}", offset as f64),
    }
}
