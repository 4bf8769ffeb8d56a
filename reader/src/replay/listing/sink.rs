//! Where a listing's lines go, each as text or as JSON.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::Form;
use super::row::{Address, Deed};
use crate::json::{as_frames, write_escaped};
use crate::replay::Verdict;
use crate::symbols::Location;
use crate::text::{counted, grouped, printable};

/// A line of JSON.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(super) enum Line<'a> {
    Process {
        pid: u32,
        parent: u32,
        command: &'a [String],
        events: u64,
        events_lost: u64,
    },
    Event {
        pid: u32,
        event: u64,
        thread: u32,
        micros: u64,
        call: &'a str,
        continues: bool,
        #[serde(flatten)]
        deed: &'a Deed,
        findings: &'a [&'static str],
        #[serde(serialize_with = "as_frames")]
        stack: &'a [Location],
    },
    Block {
        pid: u32,
        address: Address,
        size: u64,
        region: &'static str,
        #[serde(serialize_with = "as_frames")]
        stack: &'a [Location],
    },
    Live {
        pid: u32,
        event: u64,
        blocks: u64,
        bytes: u64,
    },
    Incomplete {
        pid: u32,
        reason: &'a str,
    },
    Verdict(&'a Verdict),
}

/// The output, which a parent and its children share. Its first error ends them all.
pub(super) struct Sink<'a> {
    pub out: &'a mut dyn Write,
    pub form: Form,
    pub result: io::Result<()>,
}

impl Sink<'_> {
    /// `text` is given the style for what is wrong.
    pub fn write(&mut self, line: &Line, text: impl FnOnce(&mut dyn Write, Style) -> io::Result<()>) {
        if self.result.is_ok() {
            let written = match self.form {
                Form::Text { colour } => {
                    text(self.out, if colour { AnsiColor::Red.on_default() } else { Style::new() })
                }
                Form::JsonLines => {
                    serde_json::to_string(line).map_err(io::Error::from).and_then(|json| write_escaped(&json, self.out))
                }
            };
            self.result = written.and_then(|()| writeln!(self.out));
        }
    }
}

impl Verdict {
    /// Writes the verdict: one line, then in text one more for each thing that was wrong or unchecked.
    pub fn write(&self, form: Form, out: &mut dyn Write) -> io::Result<()> {
        let mut sink = Sink { out, form, result: Ok(()) };
        sink.write(&Line::Verdict(self), |out, red| {
            let outcome = match (self.disagreements.is_empty(), self.unchecked.is_empty()) {
                (true, true) => "agrees".into(),
                (true, false) => "agrees as far as it can be checked".into(),
                (false, _) => format!("{red}disagrees{red:#}"),
            };
            let (events, confirmed) = (counted(self.events, "event"), counted(self.findings_confirmed, "finding"));
            write!(out, "process {} {outcome}: {events}, {confirmed} confirmed", self.pid)?;
            if self.findings_beyond_events > 0 {
                write!(out, ", {} beyond what events show", grouped(self.findings_beyond_events))?;
            }
            self.live_blocks
                .iter()
                .try_for_each(|blocks| write!(out, ", {} live at exit", counted(*blocks, "block")))?;
            self.disagreements.iter().try_for_each(|each| write!(out, "\n  {red}{}{red:#}", printable(each)))?;
            self.unchecked.iter().try_for_each(|each| write!(out, "\n  not checked: {each}"))
        });
        sink.result
    }
}
