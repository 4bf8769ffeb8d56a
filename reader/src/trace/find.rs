//! From the paths that a user names to open traces.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use cutrace_format::EXTENSION;

use super::{Error, Problem, Trace};

/// How many forks back a stack's definition is looked for.
const MAX_ANCESTORS: usize = 64;

/// What [`open_all`] found.
pub struct Opened {
    /// In the order in which they started, each once.
    pub traces: Vec<Trace>,
    /// Files in a folder that could not be read while others could.
    pub skipped: Vec<Error>,
}

/// The trace files that `places` name: files as they are, and folders with their subfolders.
pub fn find(places: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for place in places {
        let before = files.len();
        if place.metadata().map_err(|error| Error::new(place, error))?.is_dir() {
            search(place, &mut files).map_err(|error| Error::new(place, error))?;
        } else {
            files.push(place.clone());
        }
        if files.len() == before {
            return Err(Error::new(place, Problem::NoTraces));
        }
        files[before..].sort();
    }
    Ok(files)
}

fn search(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            // Somebody else's subfolder is no reason to refuse the rest.
            search(&path, files).ok();
        } else if path.extension().is_some_and(|extension| extension == EXTENSION) {
            files.push(path);
        }
    }
    Ok(())
}

/// Opens every trace that `places` name, and lets forked processes see their ancestors' stacks.
///
/// A file that is named and cannot be read is an error, and so is a folder without one readable trace.
pub fn open_all(places: &[PathBuf]) -> Result<Opened, Error> {
    let (mut traces, mut skipped) = (Vec::new(), Vec::new());
    for place in places {
        let (before, mut errors) = (traces.len(), Vec::new());
        for file in find(std::slice::from_ref(place))? {
            match Trace::open(&file) {
                Ok(trace) => traces.push(trace),
                Err(error) => errors.push(error),
            }
        }
        if traces.len() == before && !errors.is_empty() {
            return Err(errors.swap_remove(0));
        }
        skipped.extend(errors.into_iter().filter(|error| !matches!(error.problem, Problem::Unstarted)));
    }
    Ok(Opened { traces: Trace::link(traces), skipped })
}

impl Trace {
    /// Sorts traces by their start, drops repeats, and lets forked processes see their ancestors' stacks.
    pub fn link(mut traces: Vec<Self>) -> Vec<Self> {
        let mut seen = HashSet::new();
        traces.retain(|trace| trace.id() == 0 || seen.insert(trace.id()));
        traces.sort_by_key(|trace| (trace.process().started, trace.process().pid));
        let by_id: HashMap<_, _> = traces.iter().map(|trace| (trace.id(), trace.records.clone())).collect();
        for trace in &mut traces {
            let parent_of = |records: &super::Records| by_id.get(&records.process.fork?.parent_trace).cloned();
            let ancestors = std::iter::successors(parent_of(&trace.records), |records| parent_of(records));
            trace.inherited = ancestors.take(MAX_ANCESTORS).collect();
        }
        traces
    }
}
