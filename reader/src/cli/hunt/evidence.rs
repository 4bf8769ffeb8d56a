//! The findings that have repeated, and the traces that show them.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Context;
use cutrace_format::extension::Extension;
use cutrace_format::finding::Finding;
use cutrace_reader::trace::{Trace, excerpt};

use super::runner::Run;
use super::sighting::{Sighting, Signature};

/// A finding that no single run could record.
pub struct Deduced {
    pub trace: usize,
    pub finding: Finding,
    pub extensions: Vec<Extension>,
}

pub struct Exhibit {
    pub run: Run,
    pub confirmed: BTreeSet<Signature>,
    pub deduced: Option<Deduced>,
}

#[derive(Default)]
pub struct Evidence {
    /// The first run comes first, with or without findings.
    pub exhibits: Vec<Exhibit>,
    /// What was seen once only, with its description.
    pub unrepeated: BTreeMap<Signature, String>,
}

impl Evidence {
    pub fn confirmed(&self) -> impl Iterator<Item = &Signature> {
        self.exhibits.iter().flat_map(|exhibit| &exhibit.confirmed)
    }

    /// Damage is nothing new once its store is known.
    pub fn has(&self, signature: &Signature) -> bool {
        self.confirmed().any(|known| known == signature || signature.lacks_line && known.is_like(signature))
    }

    pub fn lacks_line_of(&self, damage: &Signature) -> bool {
        damage.lacks_line && !self.confirmed().any(|known| !known.lacks_line && known.is_like(damage))
    }

    /// Writes the first run's traces and each that shows a finding, all with the confirmed findings only. The very
    /// first gets the `notes`.
    pub fn save(&self, folder: &Path, notes: &[Extension]) -> anyhow::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for (number, Exhibit { run, confirmed, deduced }) in self.exhibits.iter().enumerate() {
            let is_shown = |Sighting { signature, .. }: &&Sighting| {
                confirmed.contains(signature) && (!signature.lacks_line || self.lacks_line_of(signature))
            };
            let shown: Vec<_> = run.sightings.iter().filter(is_shown).collect();
            let showing = shown.iter().map(|sighting| sighting.trace).chain(deduced.iter().map(|each| each.trace));
            let needed: BTreeSet<_> = showing.flat_map(|index| with_ancestors(&run.traces, index)).collect();
            for (index, trace) in
                run.traces.iter().enumerate().filter(|(index, _)| number == 0 || needed.contains(index))
            {
                let kept: Vec<_> = shown.iter().filter(|each| each.trace == index).map(|each| &each.finding).collect();
                let added = deduced.as_ref().filter(|deduced| deduced.trace == index);
                let file =
                    folder.join(trace.path().file_name().unwrap_or(format!("{:x}.cutrace", trace.id()).as_ref()));
                let added = added.map(|added| (&added.finding, &added.extensions[..]));
                let notes = if files.is_empty() { notes } else { &[] };
                excerpt::write(trace, excerpt::Changes { kept, added, notes }, &file)
                    .with_context(|| format!("cannot write {}", file.display()))?;
                files.push(file);
            }
        }
        Ok(files)
    }
}

/// A forked process has some of its stacks in its ancestors' traces.
fn with_ancestors(traces: &[Trace], index: usize) -> impl Iterator<Item = usize> {
    let parent = |index: &usize| {
        let id = traces[*index].process().fork?.parent_trace;
        traces[..*index].iter().position(|trace| trace.id() == id)
    };
    std::iter::successors(Some(index), parent)
}
