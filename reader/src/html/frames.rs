//! A stack as the text report folds it, with source, and all of its frames on request.

use std::ptr;

use maud::{Markup, html};

use crate::names::shortened;
use crate::symbols::{Lead, Location, Row, Symbolizer, describe_run, fold, python_site, script_site};
use crate::text::printable;

/// Lines of source on each side of the one in question.
const CONTEXT: u32 = 2;
/// Of the rows after the site, so many are in view, besides those that have source.
const OPEN_ROWS: usize = 5;

/// The first of `sites` that is in view is the frame to look at first. Under it, a script's line is what its author
/// can act on.
pub fn stack(stack: &[Location], sites: &[Option<&Location>], lead: Lead, symbols: &Symbolizer) -> Markup {
    let mut rows = fold(stack, lead);
    let row_of = |wanted: &Option<&Location>| {
        let wanted = (*wanted)?;
        rows.iter().position(|row| matches!(row, Row::Frame(frame) if ptr::eq(*frame, wanted)))
    };
    let site = sites.iter().find_map(row_of).unwrap_or(0);
    let quoted = [Some(site), row_of(&python_site(stack)), row_of(&script_site(stack))];
    rows.truncate(quoted.into_iter().flatten().fold(site + OPEN_ROWS, usize::max) + 1);
    let shown = rows.iter().filter(|row| matches!(row, Row::Frame(_))).count();
    html! {
        ul.frames {
            @for (index, row) in rows.into_iter().enumerate() {
                @match row {
                    Row::Frame(location) => li.site[index == site] {
                        (frame(location)) @if quoted.contains(&Some(index)) { (source(location, symbols)) }
                    },
                    Row::Folded(run) => li.muted { (printable(&describe_run(run))) },
                }
            }
        }
        @if shown < stack.len() {
            details.stack {
                summary { "All " (stack.len()) " frames" }
                ul.frames { @for location in stack { li { (frame(location)) } } }
            }
        }
    }
}

fn frame(location: &Location) -> Markup {
    let position = match (location.place(), &location.function, &location.build_id) {
        (Some(line), ..) => line,
        (None, Some(_), _) if location.address == 0 => "no line information".into(),
        (None, Some(_), _) => location.module_offset(),
        (None, None, Some(id)) => format!("no symbols; build id {id:.8}"),
        (None, None, None) => "no symbols".into(),
    };
    // A narrow screen breaks a path before the file's name.
    let (folder, rest) = position.split_at(position.rfind('/').map_or(0, |slash| slash + 1));
    html! {
        b { (printable(&shortened(&location.label()))) } " "
        @if let Some(language) = location.language() { span.language { (printable(language)) } " " }
        span.muted { (printable(folder)) wbr; (printable(rest)) @if location.inlined { " (inlined)" } }
    }
}

fn source(location: &Location, symbols: &Symbolizer) -> Markup {
    html! {
        @if let Some(excerpt) = symbols.source(location, CONTEXT) {
            pre.source {
                @for (number, line) in (excerpt.first_line..=u32::MAX).zip(&excerpt.lines) {
                    span.here[Some(number) == location.line] { span.line { (number) } span { (printable(line)) } }
                }
            }
            @let since = if location.is_python() { "the program started" } else { "the build" };
            @if excerpt.is_newer { p.caveat { "This file has changed since " (since) "." } }
        }
    }
}
