//! Names stacks so that two runs can be compared, whatever their builds and addresses.
//!
//! A compiler has millions of stacks, each with a hundred frames. So a stack is known by a hash of its
//! functions' names, made from its caller's, and the names are spelt out only for the stacks that are shown.

use std::hash::BuildHasher;
use std::sync::Arc;

use cutrace_format::StackId;
use cutrace_format::record::{Frame, Module};
use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::Run;
use crate::stats::ByStack;
use crate::symbols::{Location, Symbolizer, user_index};
use crate::text::{file_name, hex, lossy};
use crate::trace::{MAX_DEPTH, Trace};

/// The same for stacks with the same functions.
pub(super) type Fingerprint = u64;

const EMPTY_STACK: Fingerprint = 1;

pub(super) struct Naming<'a> {
    /// The build ids that both runs have. Their frames are comparable even without symbols.
    shared_builds: HashSet<String>,
    /// The file names of the modules in which one run can name no function.
    nameless_modules: HashSet<String>,
    /// The files whose frames the new run's symbolizer resolves for both, so that they are loaded once.
    shared_files: HashSet<(&'a [u8], &'a [u8])>,
    new_symbols: &'a Symbolizer,
    has_python: bool,
}

fn modules(run: Run<'_>) -> impl Iterator<Item = &Module> {
    run.profiles.iter().flat_map(|profile| profile.trace.records().modules.values())
}

fn file_of(module: &Module) -> (&[u8], &[u8]) {
    (&module.path, &module.build_id)
}

fn has_stored_symbols(run: Run) -> bool {
    run.profiles.iter().any(|profile| !profile.trace.records().symbols.is_empty())
}

impl<'a> Naming<'a> {
    pub fn new(old: Run<'a>, new: Run<'a>) -> Self {
        let build_ids = |run| modules(run).map(|module| hex(&module.build_id)).collect::<HashSet<_>>();
        let mut naming = Self {
            shared_builds: &build_ids(old) & &build_ids(new),
            nameless_modules: HashSet::default(),
            shared_files: HashSet::default(),
            new_symbols: new.symbols,
            has_python: old.profiles.iter().chain(new.profiles).any(|profile| profile.trace.has_python()),
        };
        if !has_stored_symbols(old) && !has_stored_symbols(new) {
            naming.shared_files.extend(modules(new).filter(|module| !module.build_id.is_empty()).map(file_of));
        }
        naming.nameless_modules = &naming.nameless_modules_of(old) | &naming.nameless_modules_of(new);
        naming
    }

    fn nameless_modules_of(&self, run: Run) -> HashSet<String> {
        let mut has_names: HashMap<String, bool> = HashMap::default();
        for trace in run.profiles.iter().map(|profile| profile.trace) {
            let mut by_id: HashMap<u16, bool> = HashMap::default();
            for frame in trace.records().stack_frames() {
                let is_named = by_id.entry(frame.module).or_default();
                if !*is_named {
                    *is_named = self.locate(run, trace, frame).iter().any(|location| location.function.is_some());
                }
            }
            for (id, is_named) in by_id {
                let path = trace.module(id).map_or(String::new(), |module| lossy(&module.path));
                *has_names.entry(file_name(&path).into()).or_default() |= is_named;
            }
        }
        has_names.into_iter().filter(|(_, is_named)| !is_named).map(|(name, _)| name).collect()
    }

    fn locate(&self, run: Run, trace: &Trace, frame: Frame) -> Arc<[Location]> {
        let is_shared = trace.module(frame.module).is_some_and(|module| self.shared_files.contains(&file_of(module)));
        let symbols = if is_shared { self.new_symbols } else { run.symbols };
        symbols.frame(trace, frame)
    }

    /// A frame that one run cannot name has no counterpart, so both leave it out.
    fn name(&self, location: &Location) -> Option<String> {
        let module = location.module.as_deref().map_or("", file_name);
        if let Some(file) = location.file.as_ref().filter(|_| location.is_python()) {
            return Some(format!("{} in {}", location.label(), file_name(file)));
        }
        match &location.build_id {
            Some(id) if self.shared_builds.contains(id) => Some(location.label()),
            _ if self.nameless_modules.contains(module) => None,
            _ => location.function.clone(),
        }
    }

    /// Innermost first. How the interpreter carries out a Python frame changes as it warms up, and with its release.
    fn names_in(&self, run: Run, trace: &Trace, frame: Frame) -> Vec<String> {
        let locations = self.locate(run, trace, frame);
        let telling = locations.iter().filter(|location| !(self.has_python && location.is_interpreter()));
        telling.filter_map(|location| self.name(location)).collect()
    }

    /// How many of a stack's [`functions`](Self::functions) only serve the Python program's own innermost one.
    pub fn served_depth(&self, run: Run, trace: &Trace, stack: StackId) -> usize {
        let locations: Vec<_> = trace.frames(stack).flat_map(|frame| self.locate(run, trace, frame).to_vec()).collect();
        let Some(own) = user_index(&locations).filter(|_| locations.iter().any(Location::is_python)) else { return 0 };
        let is_named = |location: &&Location| !location.is_interpreter() && self.name(location).is_some();
        locations[..own].iter().filter(is_named).count()
    }

    /// Innermost first.
    pub fn functions(&self, run: Run, trace: &Trace, stack: StackId) -> Vec<String> {
        trace.frames(stack).flat_map(|frame| self.names_in(run, trace, frame)).collect()
    }

    pub fn fingerprints(&'a self, run: Run<'a>, trace: &'a Trace) -> Fingerprints<'a> {
        let of_stacks = ByStack::new(trace.dense_stacks());
        Fingerprints { naming: self, run, trace, of_stacks, of_names: HashMap::default() }
    }
}

/// The fingerprints of one trace's stacks.
pub(super) struct Fingerprints<'a> {
    naming: &'a Naming<'a>,
    run: Run<'a>,
    trace: &'a Trace,
    /// 0 where it is not known yet.
    of_stacks: ByStack<Fingerprint>,
    /// The hashes of each frame's names, outermost first.
    of_names: HashMap<Frame, Box<[u64]>>,
}

impl Fingerprints<'_> {
    pub fn of(&mut self, mut stack: StackId) -> Fingerprint {
        let hasher = FixedState::default();
        let mut unknown = Vec::new();
        let mut fingerprint = EMPTY_STACK;
        while unknown.len() < MAX_DEPTH
            && let Some((caller, frame)) = self.trace.innermost(stack)
        {
            if let known @ 1.. = *self.of_stacks.entry(stack) {
                fingerprint = known;
                break;
            }
            unknown.push((stack, frame));
            stack = caller;
        }
        for (stack, frame) in unknown.into_iter().rev() {
            let hashes = self.of_names.entry(frame).or_insert_with(|| {
                let names = self.naming.names_in(self.run, self.trace, frame);
                names.iter().rev().map(|name| hasher.hash_one(name)).collect()
            });
            fingerprint = hashes.iter().fold(fingerprint, |caller, name| hasher.hash_one((caller, name)));
            *self.of_stacks.entry(stack) = fingerprint;
        }
        fingerprint
    }
}
