//! From the paths that a user names to open traces.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cutrace_format::EXTENSION;

use super::{Error, Problem, Trace};

/// How many forks back a stack's definition is looked for.
const MAX_ANCESTORS: usize = 64;
/// How long a new file may stay empty while its process starts.
const LONGEST_START: Duration = Duration::from_millis(200);

/// What [`open_all`] found.
pub struct Opened {
    /// In the order in which they started, each once.
    pub traces: Vec<Trace>,
    /// Files and subfolders that could not be read while others could.
    pub skipped: Vec<Error>,
}

/// The trace files that `places` name: files as they are, and folders with their subfolders.
pub fn find(places: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for place in places {
        files.extend(find_in(place, &mut Vec::new())?);
    }
    Ok(files)
}

fn find_in(place: &Path, closed_folders: &mut Vec<Error>) -> Result<Vec<PathBuf>, Error> {
    if !place.metadata().map_err(|error| Error::new(place, error))?.is_dir() {
        return Ok(vec![place.into()]);
    }
    let mut files = Vec::new();
    search(place, &mut files, closed_folders).map_err(|error| Error::new(place, error))?;
    if files.is_empty() {
        return Err(Error::new(place, Problem::NoTraces));
    }
    files.sort();
    Ok(files)
}

fn search(folder: &Path, files: &mut Vec<PathBuf>, closed_folders: &mut Vec<Error>) -> std::io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            // Somebody else's subfolder is no reason to refuse the rest.
            if let Err(error) = search(&path, files, closed_folders)
                && entry.file_name() != "lost+found"
            {
                closed_folders.push(Error::new(&path, error));
            }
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
        let mut closed_folders = Vec::new();
        for file in find_in(place, &mut closed_folders)? {
            match Trace::open(&file) {
                Ok(trace) => traces.push(trace),
                Err(error) => errors.push(error),
            }
        }
        if traces.len() == before && !errors.is_empty() {
            return Err(errors.swap_remove(0));
        }
        skipped.extend(errors.into_iter().filter(|error| !is_only_unstarted(error)));
        skipped.extend(closed_folders);
    }
    Ok(Opened { traces: Trace::link(traces), skipped })
}

/// Whether a file without a header belongs to a process that has recorded nothing yet. Such a process gives the
/// file its length at once, so one that stays without any has been cut off.
pub(crate) fn is_only_unstarted(error: &Error) -> bool {
    if !matches!(error.problem, Problem::Unstarted) {
        return false;
    }
    let Ok(file) = error.path.metadata() else { return false };
    if file.len() > 0 {
        return true;
    }
    let age = file.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
    std::thread::sleep(LONGEST_START.saturating_sub(age));
    error.path.metadata().is_ok_and(|file| file.len() > 0)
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
