//! A list that can be filtered, searched and paged; `assets/list.js` does that.
//!
//! An item is a `details` element whose `data-groups` has the indices of its groups. A link to the list's section
//! narrows it to a group with `data-group`, or to some items with `data-only`.

use maud::{Markup, html};

use crate::text::{counted, grouped, printable};

/// A longer row of links is left to a filter.
const MAX_LINKS: usize = 8;
/// See [`body`].
const PARSED_AT_ONCE: usize = 200;

/// `groups` has each one's name and size. Empty ones get no button.
pub fn list(noun: &str, groups: &[(&str, usize)], items: &[Markup]) -> Markup {
    let pager = html! { span.pager { button data-step="-1" { "Previous" } button data-step="1" { "Next" } } };
    html! {
        .list {
            @if items.len() > 1 {
                .controls role="group" aria-label="Filter" {
                    button data-group="" { "all " b { (grouped(items.len() as u64)) } }
                    @for (index, (name, count)) in groups.iter().enumerate().filter(|(_, (_, count))| *count > 0) {
                        button data-group=(index) { (printable(name)) " " b { (grouped(*count as u64)) } }
                    }
                }
                .controls.scripted {
                    input type="search" autocomplete="off" placeholder={ "Search each " (noun) } aria-label={ "Search each " (noun) };
                    button.unfold { "Open all" }
                }
                .controls.scripted { span.count.muted role="status" {} (pager) }
            }
            .items { @for item in items { (item) } }
            @if items.len() > 1 { .controls.scripted { (pager) } }
        }
    }
}

/// What an item opens into. A browser with scripts keeps a `noscript` element's content as one text, which the script
/// parses when the item is first shown. That makes a page of thousands load several times as fast.
pub fn body(index: usize, content: Markup) -> Markup {
    html! { .body { @if index < PARSED_AT_ONCE { (content) } @else { noscript { (content) } } } }
}

/// Links to the first few of another list's items, each given by id and label, and one that shows all of them.
pub fn links(section: &str, noun: &str, owner: &str, items: &[(String, Markup)]) -> Markup {
    let ids = || items.iter().map(|(id, _)| id.as_str()).collect::<Vec<_>>().join(" ");
    html! {
        ul.links {
            @for (id, label) in items.iter().take(MAX_LINKS) { li { a href={ "#" (id) } { (label) } } }
            @if items.len() > 1 {
                li {
                    a href={ "#" (section) } data-only=(ids()) data-owner=(owner) {
                        "List all " (counted(items.len() as u64, noun))
                    }
                }
            }
        }
    }
}
