//! One finding for a terminal, with its stacks and their source.

use std::{io, ptr};

use anstyle::Style;
use cutrace_format::finding::{Detection, Kind};

use super::{ERROR, FAINT, LABEL, MAX_LETTERS, PLAIN, Printer, STRONG};
use crate::report::headline::{bytes, describe};
use crate::report::process::ranges;
use crate::report::{Finding, Process, Report, Role, explain};
use crate::symbols::{Lead, Location, Row, describe_run, fold, script_site, user_site};
use crate::text::{counted, cut_to, grouped};

const MAX_FRAMES: usize = 16;
/// In a kernel, above the user's own frame, only the innermost and the last few of a library's frames are shown.
const MAX_LIBRARY_FRAMES: usize = 3;
const SHORT_BUILD_ID: usize = 8;

/// Which frames of a stack are shown with their line of source.
#[derive(Clone, Copy)]
pub(super) enum Excerpts<'a> {
    None,
    Site,
    /// The allocation's wrappers and the block's owner.
    Origin(&'a Finding),
}

fn position(location: &Location) -> String {
    location.place().unwrap_or_else(|| location.module_offset())
}

impl Printer<'_> {
    /// A finding that was printed before, with how often it has happened in the end.
    #[doc(hidden)]
    pub fn recap(&mut self, finding: &Finding, report: &Report) -> io::Result<()> {
        self.line(&[(ERROR, "repeated: "), (STRONG, &explain(finding).headline)])?;
        finding.culprit().map_or(Ok(()), |site| self.frame("at", site, true, &mut Vec::new()))?;
        self.labelled("seen:", &[(PLAIN, &whereabouts(finding, report))])?;
        writeln!(self.out)
    }

    /// One finding, followed by an empty line. A repeated one, or one on a rank, names its process anyway.
    pub fn finding(&mut self, finding: &Finding, report: &Report, name_process: bool) -> io::Result<()> {
        let words = explain(finding);
        self.line(&[(ERROR, "error: "), (STRONG, &words.headline)])?;
        for (label, value) in &words.facts {
            self.labelled(&format!("{label}:"), &[(PLAIN, value)])?;
        }
        self.kernel_stack(finding)?;
        if !finding.cycle.is_empty() {
            self.stack("cycle", &finding.cycle, Lead::Instruction, Excerpts::Site)?;
            let is_repeat = |frame: &Location| finding.cycle.iter().any(|each| each.label() == frame.label());
            let outside = finding.stack.iter().rposition(is_repeat).map_or(0, |last| last + 1);
            self.stack("from", &finding.stack[outside..], Lead::Request, Excerpts::None)?;
        } else if finding.kind != Kind::Leak && !finding.is_found_later() {
            let label = match finding.recorded.detection {
                _ if finding.is_overtaken_call() => "queued at",
                Detection::Device => "launched at",
                _ => "at",
            };
            self.stack(&finding.heading(Role::Faulted, label), &finding.stack, finding.lead(), Excerpts::Site)?;
        }
        if let Some(object) = &finding.object {
            self.stack(&finding.heading(Role::Freed, "freed at"), &object.freed, Lead::Request, Excerpts::Site)?;
        }
        self.stack(
            &finding.heading(Role::Allocated, "allocated at"),
            finding.allocation(),
            Lead::Request,
            Excerpts::Origin(finding),
        )?;
        if finding.is_found_later() {
            self.stack("noticed at", &finding.stack, Lead::Request, Excerpts::None)?;
        }
        for thread in &finding.threads {
            self.stack(&thread.title(), &thread.created, Lead::Request, Excerpts::Site)?;
        }
        self.context(finding)?;
        if name_process || finding.count > 1 || !finding.ranks().is_empty() {
            self.labelled("seen:", &[(PLAIN, &whereabouts(finding, report))])?;
        }
        words.notes.iter().try_for_each(|note| self.labelled("note:", &[(PLAIN, note)]))?;
        words.help.iter().try_for_each(|help| self.labelled("help:", &[(PLAIN, help)]))?;
        writeln!(self.out)
    }

    /// Without line information a kernel's frames are only names, and its own adds nothing to the headline.
    fn kernel_stack(&mut self, finding: &Finding) -> io::Result<()> {
        let (frames, site) = (&finding.kernel_stack, finding.kernel_site());
        if site.is_none() && frames.len() < 2 {
            return Ok(());
        }
        let site_index = frames.iter().position(|frame| site.is_some_and(|site| ptr::eq(site, frame))).unwrap_or(0);
        let shows_all = self.symbolizer.shows_all_frames;
        let hidden = if shows_all { 0..0 } else { 1..site_index.saturating_sub(MAX_LIBRARY_FRAMES - 1) };
        for (index, frame) in
            frames.iter().enumerate().take(if shows_all { frames.len() } else { site_index + MAX_FRAMES })
        {
            if !hidden.contains(&index) {
                let place = frame.place().map_or(String::new(), |place| format!("  {place}"));
                let (label, style) =
                    (if index == 0 { "at" } else { "" }, if index == site_index { STRONG } else { PLAIN });
                self.labelled(
                    label,
                    &[(style, &cut_to(MAX_LETTERS, frame.function.as_deref().unwrap_or("?"))), (FAINT, &place)],
                )?;
            } else if index == hidden.start {
                self.labelled(
                    "",
                    &[(FAINT, &format!("... {} of library code", counted(hidden.len() as u64, "frame")))],
                )?;
            }
            if index == site_index {
                self.source(frame)?;
            }
        }
        Ok(())
    }

    /// A faulting launch's blocks, and a crashed thread's last calls.
    fn context(&mut self, finding: &Finding) -> io::Result<()> {
        let from =
            |verb, site: Option<&Location>| site.map_or(String::new(), |site| format!("  {verb} {}", position(site)));
        for argument in &finding.arguments {
            let block = describe(&argument.object, !argument.object.freed.is_empty());
            let text = format!("argument {} points to offset {} of {block}", argument.index, argument.offset);
            let site = user_site(&argument.object.allocated);
            self.labelled("block:", &[(PLAIN, &text), (FAINT, &from("allocated at", site))])?;
        }
        if !finding.last_calls.is_empty() {
            self.line(&[(LABEL, "  the thread's last calls, oldest first")])?;
        }
        for call in &finding.last_calls {
            let size = call.size.map_or(String::new(), |size| format!(", {}", bytes(size)));
            self.labelled("", &[(PLAIN, &call.name), (PLAIN, &size), (FAINT, &from("at", call.site.as_ref()))])?;
        }
        Ok(())
    }

    pub(super) fn stack(
        &mut self,
        mut label: &str,
        stack: &[Location],
        lead: Lead,
        excerpts: Excerpts,
    ) -> io::Result<()> {
        let Some(site) = user_site(stack) else { return Ok(()) };
        if label.len() > 6 {
            self.line(&[(LABEL, &format!("  {}", std::mem::take(&mut label)))])?;
        }
        let shows_all = self.symbolizer.shows_all_frames;
        let rows = if shows_all { stack.iter().map(Row::Frame).collect() } else { fold(stack, lead) };
        let is_among = |frame: &Location, other: Option<&Location>| other.is_some_and(|other| ptr::eq(other, frame));
        let script = script_site(stack);
        // However deep a model is, the script's own line is shown.
        let row_of = |wanted| rows.iter().position(|row| matches!(row, Row::Frame(frame) if is_among(frame, wanted)));
        let most = (row_of(Some(site)).unwrap_or(0) + MAX_FRAMES).max(row_of(script).map_or(0, |row| row + 1));
        let mut named_modules = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            if index == most && !shows_all {
                let more = rows[index..].iter().map(Row::frames).sum::<usize>() as u64;
                return self.labelled("", &[(FAINT, &format!("... {} more", counted(more, "frame")))]);
            }
            let frame = match row {
                Row::Frame(frame) => *frame,
                Row::Folded(run) => {
                    self.labelled(std::mem::take(&mut label), &[(FAINT, &describe_run(run))])?;
                    continue;
                }
            };
            self.frame(std::mem::take(&mut label), frame, ptr::eq(frame, site), &mut named_modules)?;
            let has_excerpt = match excerpts {
                Excerpts::None => false,
                _ if is_among(frame, script) => true,
                Excerpts::Site => ptr::eq(frame, site),
                Excerpts::Origin(finding) => finding.origin().any(|caller| ptr::eq(caller, frame)),
            };
            if has_excerpt {
                self.source(frame)?;
            }
        }
        Ok(())
    }

    fn frame(&mut self, label: &str, frame: &Location, is_site: bool, named: &mut Vec<String>) -> io::Result<()> {
        let detail = match (&frame.function, &frame.module) {
            (Some(_), _) => format!("  {}{}", position(frame), if frame.inlined { "  (inlined)" } else { "" }),
            (None, _) if frame.line.is_some() => format!("  {}", position(frame)),
            (None, None) => "  (outside any file)".into(),
            (None, Some(module)) if named.contains(module) => String::new(),
            (None, Some(module)) => {
                named.push(module.clone());
                let id = frame.build_id.as_ref().map(|id| format!("; build id {id:.SHORT_BUILD_ID$}"));
                format!("  (no symbols{})", id.unwrap_or_default())
            }
        };
        self.labelled(
            label,
            &[(if is_site { STRONG } else { PLAIN }, &cut_to(MAX_LETTERS, &frame.label())), (FAINT, &detail)],
        )
    }

    fn source(&mut self, frame: &Location) -> io::Result<()> {
        let Some(excerpt) = self.symbolizer.source(frame, 0) else { return Ok(()) };
        let caution = match (excerpt.is_newer, frame.is_python()) {
            (false, _) => "",
            (true, false) => "  (this file has changed since the build)",
            (true, true) => "  (this file has changed since the program started)",
        };
        let number = format!("{:5} | ", excerpt.first_line);
        self.labelled("", &[(LABEL, &number), (PLAIN, excerpt.lines.concat().trim_start()), (FAINT, caution)])
    }

    fn labelled(&mut self, label: &str, parts: &[(Style, &str)]) -> io::Result<()> {
        self.line(&[&[(LABEL, format!("  {label:6} ").as_str())], parts].concat())
    }
}

/// How often a finding happened, and in which processes or ranks.
pub(crate) fn whereabouts(finding: &Finding, report: &Report) -> String {
    let times = if finding.count == 1 { "once".into() } else { format!("{} times", grouped(finding.count)) };
    let (first, ranks) = (&finding.occurrences[0], finding.ranks());
    let name = report.processes.get(first.process).map_or("?", Process::name);
    let rank = first.rank.map_or(String::new(), |rank| format!(", rank {rank} on {}", first.host));
    let process = format!("{name} (pid {}{rank})", first.pid);
    match finding.occurrences.len() {
        1 => format!("{times} in {process}"),
        _ if ranks.len() > 1 => format!("{times} on ranks {}, first in {process}", ranges(&ranks)),
        processes => format!("{times} in {}, first in {process}", counted(processes as u64, "process")),
    }
}
