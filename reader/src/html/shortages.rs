//! The requests for memory that failed, and who held the memory then.

use maud::{Markup, html};

use super::{folded, processes};
use crate::holders::Shortage;
use crate::report::Report;
use crate::stats::Profile;
use crate::symbols::Symbolizer;
use crate::trace::Ending;

const HOLDERS: usize = 8;
const OPEN_CARDS: usize = 1;

/// A card for each process that ran out. Those that ended well have coped, and come last.
pub fn cards(report: &Report, profiles: &[Profile], symbols: &Symbolizer) -> Vec<Markup> {
    let mut all = Vec::new();
    for (index, (process, profile)) in report.processes.iter().zip(profiles).enumerate() {
        let Some(shortage) = profile.last_shortage() else { continue };
        let shortage = Shortage::new(shortage, profile.trace, symbols, HOLDERS);
        let has_coped = process.ending == Some(Ending::Exited(0));
        let card = html! {
            .card.shortage {
                h3 { span.badge.warn[has_coped] { "out of memory" } " " (shortage.headline()) }
                p {
                    "In " a href={ "#" (processes::id(index)) } { (processes::title(process)) }
                    @if has_coped { ", which carried on" }
                }
                ul.frames { @for row in shortage.rows() { li { (row) } } }
            }
        };
        all.push((has_coped, card));
    }
    all.sort_by_key(|(has_coped, _)| *has_coped);
    all.into_iter().map(|(_, card)| card).collect()
}

/// Puts them before the rest of the section on memory.
pub fn before(cards: &[Markup], rest: Option<Markup>) -> Option<Markup> {
    if cards.is_empty() {
        return rest;
    }
    Some(html! { (folded(cards, OPEN_CARDS, "shortage")) (rest.unwrap_or_default()) })
}
