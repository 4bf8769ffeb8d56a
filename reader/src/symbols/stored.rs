//! Symbols that `cutrace pack` puts into a trace, so that it can be read without the binaries.

use std::collections::BTreeSet;

use cutrace_format::finding::{Detail, Finding, Object};
use cutrace_format::record::Frame;
use serde::{Deserialize, Serialize};

use super::{Excerpt, Location, Symbolizer, user_site};
use crate::trace::{RecordedFinding, Trace};

/// The lines that are kept on each side of a finding's own.
const CONTEXT: u32 = 3;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    frames: Vec<(Frame, Vec<Location>)>,
    /// Those that need debug information too.
    findings: Vec<(Finding, u64)>,
    source: Vec<((String, u32), Excerpt)>,
}

fn stacks_of(finding: &Finding) -> Vec<&[Frame]> {
    let mut objects: Vec<&Object> = finding.object.iter().collect();
    let mut stacks = vec![&finding.stack[..]];
    for detail in &finding.details {
        match detail {
            Detail::Argument { object, .. } => objects.push(object),
            Detail::Recursion(recursion) => stacks.push(&recursion.cycle),
            _ => {}
        }
    }
    stacks.extend(objects.into_iter().flat_map(|object| [&object.allocated[..], &object.freed]));
    stacks
}

impl Symbolizer {
    /// Resolves all of a trace's frames and findings, with the source around the findings, for storing in it.
    pub(crate) fn resolve_all(&self, trace: &Trace) -> Vec<u8> {
        let findings = self.findings(trace);
        let stacks: Vec<_> = findings.iter().flat_map(|recorded| stacks_of(&recorded.finding)).collect();
        let frames: BTreeSet<_> = trace.records().stack_frames().chain(stacks.concat()).collect();
        let mut stored = Stored::default();
        stored.frames.extend(frames.into_iter().map(|frame| (frame, self.frame(trace, frame).to_vec())));
        for stack in stacks {
            let stack = self.stack(trace, stack.iter().copied());
            let excerpt = |site: &Location| Some(((site.file.clone()?, site.line?), self.source(site, CONTEXT)?));
            stored.source.extend(user_site(&stack).and_then(excerpt));
        }
        stored.findings = findings.into_iter().map(|recorded| (recorded.finding, recorded.count)).collect();
        postcard::to_allocvec(&stored).unwrap_or_default()
    }

    pub(super) fn load_stored(&mut self, trace: &Trace) {
        // A piece that is lost is reported as damage, and the rest cannot be trusted without it.
        let pieces = &trace.records().symbols;
        let bytes: Vec<u8> = pieces.values().flatten().copied().collect();
        let is_whole = pieces.keys().copied().eq(0..pieces.len() as u32);
        let Some(stored) = postcard::from_bytes::<Stored>(&bytes).ok().filter(|_| is_whole) else { return };
        // Where the user points at files, they may know more than the packer did.
        let is_worth_keeping = |locations: &[Location]| match locations.first() {
            Some(location) => location.line.is_some() || self.search.symbols.is_empty(),
            None => false,
        };
        for (frame, locations) in stored.frames.into_iter().filter(|(_, locations)| is_worth_keeping(locations)) {
            if let Some(module) = trace.module(frame.module) {
                self.image(module).locations.lock().insert(frame.address, locations.into());
            }
        }
        let findings = stored.findings.into_iter().map(|(finding, count)| RecordedFinding { finding, count });
        self.stored_findings.insert(trace.id(), findings.collect());
        self.stored_source.extend(stored.source);
    }
}
