//! The findings: a line for each, which opens into its picture, stacks and source.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ptr;

use cutrace_format::finding::{Access, Bound, Detection, Kind};
use maud::{Markup, html};

use super::picture::Picture;
use super::{frames, list, processes};
use crate::names::{brief, seconds, shortened};
use crate::report::text::whereabouts;
use crate::report::{Finding, Occurrence, Report, Role, explain};
use crate::symbols::{Lead, Location, Symbolizer, user_site};
use crate::text::{counted, grouped, printable};

/// With more findings than this, all start closed, so that the list can be taken in at a glance.
const MAX_OPEN: usize = 3;

/// Suppressed findings are numbered after the others.
pub fn id(index: usize) -> String {
    format!("finding-{}", index + 1)
}

/// `#3 overflow in parse (lexer.c:12)`.
pub fn title(index: usize, finding: &Finding) -> Markup {
    html! {
        "#" (index + 1) " " (printable(finding.kind_name()))
        @if let Some(site) = finding.culprit() { " in " (brief(site)) }
    }
}

fn group_name(finding: &Finding) -> &str {
    if finding.suppressed_by.is_some() { "suppressed" } else { finding.kind_name() }
}

pub fn section(report: &Report, symbols: &Symbolizer) -> Option<Markup> {
    let all = || report.findings.iter().chain(&report.suppressed);
    let mut counts = BTreeMap::<&str, usize>::new();
    all().for_each(|finding| *counts.entry(group_name(finding)).or_default() += 1);
    let mut groups = Vec::from_iter(counts);
    groups.sort_by_key(|(name, count)| (*name == "suppressed", Reverse(*count)));
    let item = |(index, finding): (usize, &Finding)| {
        let group = groups.iter().position(|(name, _)| *name == group_name(finding)).unwrap_or(0);
        item(index, finding, group, report, symbols)
    };
    let items: Vec<_> = all().enumerate().map(item).collect();
    if items.is_empty() { None } else { Some(list::list("finding", &groups, &items)) }
}

fn item(index: usize, finding: &Finding, group: usize, report: &Report, symbols: &Symbolizer) -> Markup {
    let words = explain(finding);
    let remarks = [("note", &words.notes), ("help", &words.help)];
    let is_suppressed = finding.suppressed_by.is_some();
    let is_open = !is_suppressed && report.findings.len() <= MAX_OPEN;
    html! {
        details.item.finding.suppressed[is_suppressed] id=(id(index)) data-groups=(group) open[is_open] {
            summary {
                span.headline { span.badge { (printable(finding.kind_name())) } " " (printable(&words.headline)) }
                span.aside {
                    "#" (index + 1)
                    @if is_suppressed { " · suppressed" }
                    @if let Some(site) = finding.culprit() { " · " (brief(site)) }
                    " · " (printable(&whereabouts(finding, report)))
                }
            }
            (list::body(index, html! {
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
                    @if let Some(rule) = &finding.suppressed_by { dt { "rule" } dd { code { (printable(&rule.to_string())) } } }
                    dt { "process" } dd { (process_links(index, finding, report)) }
                    dt { "time" } dd { (seconds(finding.recorded.micros)) " after the start" @if finding.count > 1 { ", for the first time" } }
                    dt { "link" } dd { a.permalink href={ "#" (id(index)) } { "#" (id(index)) } }
                }
                @for (title, stack) in stacks(finding) { (titled_stack(&title, stack, finding, symbols)) }
                (last_calls(finding))
            }))
        }
    }
}

fn process_links(index: usize, finding: &Finding, report: &Report) -> Markup {
    let link = |Occurrence { process, count, .. }: &Occurrence| {
        let title = processes::title(&report.processes[*process]);
        (processes::id(*process), html! { (title) @if *count > 1 { ", " (counted(*count, "time")) } })
    };
    let links: Vec<_> = finding.occurrences.iter().map(link).collect();
    list::links("processes", "process", &format!("finding #{}", index + 1), &links)
}

fn last_calls(finding: &Finding) -> Markup {
    html! {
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

/// The finding's stacks with their titles, the most telling first.
fn stacks(finding: &Finding) -> Vec<(String, &[Location])> {
    let mut stacks = vec![("The calls that repeat".into(), finding.cycle.as_slice())];
    if let Some(object) = &finding.object {
        stacks.push((finding.heading(Role::Freed, "Freed at"), &object.freed));
        stacks.push((finding.heading(Role::Allocated, "Allocated at"), &object.allocated));
    }
    match finding.recorded.detection {
        _ if finding.kind == Kind::Leak => stacks = vec![("Allocated at".into(), finding.allocation())],
        _ if finding.is_found_later() => stacks.push(("Noticed at".into(), &finding.stack)),
        _ if finding.is_overtaken_call() => stacks.insert(1, ("Queued at".into(), &finding.stack)),
        Detection::Device => stacks.insert(1, ("Launched at".into(), &finding.stack)),
        _ => stacks.insert(1, (finding.heading(Role::Faulted, "At"), &finding.stack)),
    }
    stacks.insert(0, ("In the kernel".into(), &finding.kernel_stack));
    stacks.extend(finding.threads.iter().map(|thread| (thread.title().replacen('t', "T", 1), &thread.created[..])));
    stacks.retain(|(_, frames)| !frames.is_empty());
    stacks
}

fn titled_stack(title: &str, stack: &[Location], finding: &Finding, symbols: &Symbolizer) -> Markup {
    let sites = [finding.kernel_site(), finding.origin().next_back(), user_site(stack)];
    let lead = if ptr::eq(stack, &finding.stack[..]) {
        finding.lead()
    } else if ptr::eq(stack, &finding.kernel_stack[..]) || ptr::eq(stack, &finding.cycle[..]) {
        Lead::Instruction
    } else {
        Lead::Request
    };
    html! { h4 { (title) } (frames::stack(stack, &sites, lead, symbols)) }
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
