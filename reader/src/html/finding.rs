//! A card for each finding.

use cutrace_format::finding::{Access, Bound, Detection, Kind};
use maud::{Markup, html};

use super::folded;
use super::picture::Picture;
use crate::names::{brief, own_frames, shortened};
use crate::report::text::whereabouts;
use crate::report::{Finding, Report, explain};
use crate::symbols::{Location, Symbolizer, user_site};
use crate::text::{counted, grouped, printable};

/// Lines of source on each side of the one in question.
const CONTEXT: u32 = 2;
const OPEN_FINDINGS: usize = 25;
const OPEN_FRAMES: usize = 5;

pub fn section(report: &Report, symbols: &Symbolizer) -> Option<Markup> {
    let cards = |findings: &[Finding]| findings.iter().map(|each| card(each, report, symbols)).collect::<Vec<_>>();
    let (findings, suppressed) = (cards(&report.findings), cards(&report.suppressed));
    if findings.is_empty() && suppressed.is_empty() {
        return None;
    }
    Some(html! { (folded(&findings, OPEN_FINDINGS, "finding")) (folded(&suppressed, 0, "suppressed finding")) })
}

fn card(finding: &Finding, report: &Report, symbols: &Symbolizer) -> Markup {
    let words = explain(finding);
    let remarks = [("note", &words.notes), ("help", &words.help)];
    html! {
        article.card.finding.suppressed[finding.suppressed_by.is_some()] {
            h3 { span.badge { (printable(finding.kind_name())) } " " (printable(&words.headline)) }
            p.muted { "Seen " (printable(&whereabouts(finding, report))) }
            @if let Some(picture) = picture(finding) { (picture.draw()) }
            dl {
                @for (label, value) in &words.facts { dt { (label) } dd { code { (printable(value)) } } }
                @for argument in &finding.arguments {
                    dt { "argument " (argument.index) }
                    dd {
                        "offset " (argument.offset) " of " (counted(argument.object.size.unwrap_or(0), "byte"))
                        " of " @if !argument.object.freed.is_empty() { "freed " } (printable(argument.object.region_name())) " memory"
                        @if let Some(site) = user_site(&argument.object.allocated) { ", allocated in " code { (brief(site)) } }
                    }
                }
                @for (label, sentences) in remarks {
                    @for sentence in sentences { dt { (label) } dd { (printable(sentence)) } }
                }
            }
            @for (title, frames) in stacks(finding) { (stack(title, frames, finding, symbols)) }
            @if !finding.last_calls.is_empty() {
                h4 { "The thread's last calls, oldest first" }
                ul.frames {
                    @for call in &finding.last_calls {
                        li {
                            (printable(&call.name))
                            @if let Some(size) = call.size { ", " (counted(size, "byte")) }
                            @if let Some(site) = &call.site { span.muted { " in " (brief(site)) } }
                        }
                    }
                }
            }
        }
    }
}

/// The finding's stacks with their titles, the most telling first.
fn stacks(finding: &Finding) -> Vec<(&'static str, &[Location])> {
    let mut stacks = vec![("The calls that repeat", finding.cycle.as_slice())];
    stacks.extend(
        finding.object.iter().flat_map(|object| [("Freed at", &object.freed[..]), ("Allocated at", &object.allocated)]),
    );
    match finding.recorded.detection {
        _ if finding.kind == Kind::Leak => stacks = vec![("Allocated at", finding.allocation())],
        _ if finding.is_found_later() => stacks.push(("Noticed at", &finding.stack)),
        _ if finding.is_overtaken_call() => stacks.insert(1, ("Queued at", &finding.stack)),
        Detection::Device => stacks.insert(1, ("Launched at", &finding.stack)),
        _ => stacks.insert(1, ("At", &finding.stack)),
    }
    stacks.insert(0, ("In the kernel", &finding.kernel_stack));
    stacks.retain(|(_, frames)| !frames.is_empty());
    stacks
}

fn stack(title: &str, frames: &[Location], finding: &Finding, symbols: &Symbolizer) -> Markup {
    let own = own_frames(frames);
    let shown = &own[..own.len().min(OPEN_FRAMES)];
    let owner = finding.origin().next_back().filter(|_| std::ptr::eq(frames, finding.allocation()));
    let in_kernel = finding.kernel_site().filter(|_| std::ptr::eq(frames, &finding.kernel_stack[..]));
    let site = in_kernel.or(owner).or(own.first());
    html! {
        h4 { (title) }
        ul.frames { @for location in shown { (frame(location)) } }
        @if let Some((site, excerpt)) = site.and_then(|site| Some((site, symbols.source(site, CONTEXT)?))) {
            pre.source {
                @for (number, line) in (excerpt.first_line..=u32::MAX).zip(&excerpt.lines) {
                    span.here[Some(number) == site.line] { span.line { (number) } (printable(line)) }
                }
            }
            @if excerpt.is_newer { p.caveat { "This file has changed since the build." } }
        }
        @if shown.len() < frames.len() {
            details { summary { "All " (frames.len()) " frames" } ul.frames { @for location in frames { (frame(location)) } } }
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
    html! {
        li { (printable(&shortened(&location.label()))) " " span.muted { (printable(&position)) @if location.inlined { " (inlined)" } } }
    }
}

fn picture(finding: &Finding) -> Option<Picture> {
    let object = finding.object.as_ref()?;
    let (block_size, offset) = (object.size?, finding.offset?);
    let touched = counted(finding.size.unwrap_or(1), "byte");
    let actor = printable(finding.call.as_deref().unwrap_or(if finding.is_seen_by_twin() {
        "the kernel"
    } else {
        "the program"
    }));
    let access_label = match (finding.kind, finding.access) {
        (Kind::InvalidFree, _) => format!("the pointer given to {actor}"),
        (Kind::Overflow | Kind::Underflow | Kind::UseAfterFree, access) => match access {
            _ if finding.is_found_later()
                || finding.recorded.detection == Detection::Device && !finding.is_seen_by_twin() =>
            {
                format!("{touched} damaged")
            }
            _ if finding.size.is_none() => format!("{actor} touches this byte"),
            Some(Access::Read) => format!("{actor} reads {touched}"),
            _ => format!("{actor} writes {touched}"),
        },
        _ => return None,
    };
    let freed = finding.kind == Kind::UseAfterFree;
    let name = object.name.as_ref().map_or(String::new(), |name| format!("{}: ", printable(&shortened(name))));
    let limit = if matches!(object.bound, Bound::Frame { .. }) { "at most " } else { "" };
    let state = if freed { "freed " } else { "" };
    let block_label =
        format!("{name}{limit}{} B of {state}{} memory", grouped(block_size), printable(object.region_name()));
    let size = finding.size.filter(|_| finding.kind != Kind::InvalidFree).unwrap_or(1);
    Some(Picture { block_label, block_size, freed, access_label, offset, size })
}
