//! Symbols that `cutrace pack` puts into a trace, so that it can be read without the binaries.

use std::collections::BTreeSet;

use cutrace_format::finding::{Detail, Finding, Kind, Object};
use cutrace_format::record::Frame;
use serde::{Deserialize, Serialize};

use super::{Excerpt, Handling, Jump, Location, Symbolizer, python_site, script_site, user_site};
use crate::trace::{RecordedFinding, Trace};

/// The lines that are kept on each side of a finding's own.
const CONTEXT: u32 = 3;
/// A report shows the source of a stack's site and, past allocation wrappers, that of its callers.
const FRAMES_WITH_SOURCE: usize = 12;

/// Encoded by position, so it is frozen.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    frames: Vec<(Frame, Vec<Location>)>,
    /// Those that need debug information too.
    findings: Vec<(Finding, u64)>,
    source: Vec<((String, u32), Excerpt)>,
}

/// Follows [`Stored`], except in the first release's traces.
#[derive(Default, Serialize, Deserialize)]
struct StoredCode {
    handlings: Vec<(Frame, Handling)>,
    jumps: Vec<(Frame, Jump)>,
    notes: Vec<String>,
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
            let callers = stack.iter().filter(|caller| !caller.is_library()).take(FRAMES_WITH_SOURCE);
            let users = stack.iter().filter(|caller| caller.is_users()).take(FRAMES_WITH_SOURCE);
            let sites = [user_site(&stack), python_site(&stack), script_site(&stack)].into_iter().flatten();
            stored.source.extend(sites.chain(callers).chain(users).filter_map(excerpt));
        }
        let code = self.resolve_code(trace, &findings);
        stored.findings = findings.into_iter().map(|recorded| (recorded.finding, recorded.count)).collect();
        postcard::to_allocvec(&(stored, code)).unwrap_or_default()
    }

    fn resolve_code(&self, trace: &Trace, findings: &[RecordedFinding]) -> StoredCode {
        let findings = || findings.iter().map(|recorded| &recorded.finding);
        let objects = findings().filter_map(|finding| finding.object.as_ref());
        let allocating: BTreeSet<Frame> = objects.flat_map(|object| object.allocated.iter().copied()).collect();
        let crashed = findings().filter(|finding| finding.kind == Kind::Crash).filter_map(|crash| crash.stack.first());
        let handling = |frame| Some((frame, Handling::clone(&*self.handling(trace, frame)?)));
        let jump = |frame: &Frame| Some((*frame, self.interrupted_jump(trace, *frame)?));
        let notes = trace.records().modules.values().flat_map(|module| self.image(module).debug_info_notes());
        StoredCode {
            handlings: allocating.into_iter().filter_map(handling).collect(),
            jumps: crashed.filter_map(jump).collect(),
            notes: notes.chain(self.stored_notes.iter().cloned()).collect(),
        }
    }

    fn load_stored_code(&mut self, trace: &Trace, code: StoredCode) {
        for (frame, handling) in code.handlings {
            if let Some(image) = self.image_of(trace, frame) {
                image.handlings.lock().insert(frame.address, Some(handling.into()));
            }
        }
        for (frame, jump) in code.jumps {
            if let Some(image) = self.image_of(trace, frame) {
                image.jumps.lock().insert(frame.address, Some(jump));
            }
        }
        self.stored_notes.extend(code.notes);
    }

    pub(super) fn load_stored(&mut self, trace: &Trace) {
        // A piece that is lost is reported as damage, and the rest cannot be trusted without it.
        let pieces = &trace.records().symbols;
        let bytes: Vec<u8> = pieces.values().flatten().copied().collect();
        let is_whole = pieces.keys().copied().eq(0..pieces.len() as u32);
        let Some((stored, rest)) = postcard::take_from_bytes::<Stored>(&bytes).ok().filter(|_| is_whole) else {
            return;
        };
        self.load_stored_code(trace, postcard::from_bytes(rest).unwrap_or_default());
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
