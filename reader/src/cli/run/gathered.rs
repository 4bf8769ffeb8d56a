//! All that a run has recorded, by whichever road it came.
//!
//! The program may remove the folder, as `git clean` does. What could be saved is written back, but only at the
//! end: a new file would make a removal that is under way fail.

#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use cutrace_reader::trace::{Error, Trace};

use super::copies::Copies;

#[derive(Default)]
pub struct Gathered {
    pub traces: Vec<Trace>,
    /// Packed copies of traces that were removed while their processes ran, and where they lay.
    pub rescued: Vec<(PathBuf, Vec<u8>)>,
    pub unreadable: Vec<Error>,
    pub copies: Copies,
    /// Whether some trace is in memory only.
    pub is_partly_unsaved: bool,
    /// For each process that had a finding and no trace: its name, its pid and what the finding was.
    pub untraced: Vec<String>,
}

fn save(path: &Path, bytes: &[u8]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""))?;
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(bytes).inspect_err(|_| drop(std::fs::remove_file(path)))
}

impl Gathered {
    /// Puts the rescued traces, and the findings that no trace has, among the traces and into the folder.
    pub fn complete(&mut self, folder: &Path) {
        for (path, bytes) in std::mem::take(&mut self.rescued) {
            self.adopt(&path, bytes);
        }
        let places: HashMap<_, _> = self.traces.iter().enumerate().map(|(place, trace)| (trace.id(), place)).collect();
        for sender in std::mem::take(&mut self.copies).senders() {
            let path = folder.join(sender.file_name());
            let Some(trace) = places.get(&sender.trace_id()).map(|place| &self.traces[*place]) else {
                if let Some(trace) = self.adopt(&path, sender.whole()).filter(|_| !sender.has_trace()) {
                    let line = first_finding(trace);
                    self.untraced.extend(line);
                }
                continue;
            };
            match sender.beyond(trace) {
                Some(lacking) => drop(self.adopt(&path, lacking)),
                // It was read in time, and `cutrace report` should find it too.
                None if has_lost_findings(trace) => self.is_partly_unsaved |= save(&path, &sender.whole()).is_err(),
                None => {}
            }
        }
    }

    fn adopt(&mut self, path: &Path, bytes: Vec<u8>) -> Option<&Trace> {
        let saved = save(path, &bytes).ok().and_then(|()| Trace::open(path).ok());
        self.is_partly_unsaved |= saved.is_none();
        match saved.map_or_else(|| Trace::from_bytes(bytes), Ok) {
            Ok(trace) => self.traces.push(trace),
            Err(error) => {
                self.unreadable.push(Error { path: path.into(), ..error });
                return None;
            }
        }
        self.traces.last()
    }
}

/// Whether its file has been removed or cut since it was read.
fn has_lost_findings(trace: &Trace) -> bool {
    let findings = |trace: &Trace| trace.records().findings.len();
    Trace::open(trace.path()).map_or(0, |now| findings(&now)) < findings(trace)
}

/// `app (41): overflow in strcpy`.
fn first_finding(trace: &Trace) -> Option<String> {
    let (process, finding) = (trace.process(), &trace.records().findings.first()?.finding);
    let program = process.command.first().and_then(|path| path.rsplit(|byte| *byte == b'/').next());
    let call = finding.call.as_ref().map(|call| format!(" in {call}")).unwrap_or_default();
    let name = String::from_utf8_lossy(program.unwrap_or(b"?"));
    Some(format!("{name} ({}): {}{call}", process.pid, finding.kind.name()))
}
