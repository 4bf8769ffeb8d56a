//! Turns recorded addresses into functions, lines and variables.
//!
//! Nothing is opened before it is needed. A file counts only if it is the one that was recorded, by
//! its build id or else its size and time, so a rebuilt binary gives no lines instead of wrong ones.

mod block_type;
mod bounds;
mod call_frames;
mod debuginfod;
mod demangle;
mod dwarf;
mod elf;
mod folding;
mod handling;
mod image;
mod libraries;
mod locals;
mod location;
mod members;
mod runtimes;
mod search;
mod section;
mod source;
mod split;
mod stored;
mod tail_calls;
mod types;
mod units;
mod x86;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use cutrace_format::record::{Frame, Module};
use parking_lot::Mutex;

pub use demangle::{demangle, without_parameters};
pub use libraries::{user_site, written_call};
pub use location::Location;
pub use search::Search;
pub use source::Excerpt;

pub(crate) use demangle::respelled;
pub(crate) use folding::{Lead, Row, describe_run, fold};
pub(crate) use handling::{Fate, Handling, Jump};
pub(crate) use libraries::{native_index, runtime_entry, system_site, user_index};
pub(crate) use runtimes::{backward_index, is_for_tensor, python_site, script_site};
pub(crate) use tail_calls::missing_code;
pub(crate) use x86::access_size;

use crate::trace::{RecordedFinding, Trace};
use image::Image;
use source::SourceFile;

/// What tells one version of a file from another: its path, build id and stamp.
type ImageKey = (Vec<u8>, Vec<u8>, Option<(u64, i64)>);

/// Resolves the frames of any number of traces, and remembers the answers. Threads may share it.
#[derive(Default)]
pub struct Symbolizer {
    search: Arc<Search>,
    images: Mutex<HashMap<ImageKey, Arc<Image>>>,
    /// By the path that they were compiled under.
    source_files: Mutex<HashMap<String, Option<Arc<SourceFile>>>>,
    /// What `cutrace pack` resolved: findings by trace, source by file and line, and what it could not check.
    stored_findings: HashMap<u64, Vec<RecordedFinding>>,
    stored_source: HashMap<(String, u32), Excerpt>,
    stored_notes: BTreeSet<String>,
    pub(crate) shows_all_frames: bool,
}

impl Symbolizer {
    /// Looks for files as `search` says, after the symbols that are stored in `traces`.
    pub fn new(search: Search, traces: &[Trace]) -> Self {
        let mut symbolizer = Self { search: search.into(), ..Self::default() };
        traces.iter().for_each(|trace| symbolizer.load_stored(trace));
        symbolizer
    }

    /// Whether the text that is written with these symbols shows every frame, and folds none.
    pub fn showing_all_frames(self, shows_all_frames: bool) -> Self {
        Self { shows_all_frames, ..self }
    }

    fn image(&self, module: &Module) -> Arc<Image> {
        let key = (module.path.clone(), module.build_id.clone(), module.stamp);
        self.images.lock().entry(key).or_insert_with(|| Image::new(module.clone(), self.search.clone()).into()).clone()
    }

    fn image_of(&self, trace: &Trace, frame: Frame) -> Option<Arc<Image>> {
        let module = trace.module(frame.module).filter(|_| frame.module != 0)?;
        Some(self.image(module))
    }

    /// Runs `work` while another thread loads libc's debug information. Nearly every stack ends in libc, and
    /// distributions compress its debug file.
    pub fn load_during<T>(&self, traces: &[Trace], work: impl FnOnce() -> T) -> T {
        let is_libc = |module: &&Module| module.path.ends_with(b"/libc.so.6");
        let libc = traces.iter().flat_map(|trace| trace.records().modules.values()).find(is_libc);
        // Stored symbols need no file.
        let image = libc.map(|module| self.image(module)).filter(|image| image.locations.lock().is_empty());
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || image.map(|image| image.debug_info().is_some())).ok();
            work()
        })
    }

    /// One frame's locations: those of the functions inlined there, innermost first, and then its own.
    pub fn frame(&self, trace: &Trace, frame: Frame) -> Arc<[Location]> {
        if let Some(lines) = trace.source_of(frame).filter(|lines| !lines.is_empty()) {
            // A script is read when it runs, so a later edit may have moved its lines.
            let started = i64::try_from(trace.process().started / 1_000_000).ok().filter(|seconds| *seconds > 0);
            let dated = |location: Location| Location { built: started.filter(|_| location.is_python()), ..location };
            return Location::all_given(frame, lines).into_iter().map(dated).collect();
        }
        match self.image_of(trace, frame) {
            Some(image) => image.locate(frame.address),
            None => [Location { address: frame.address, ..Location::default() }].into(),
        }
    }

    /// A stack's locations, innermost first, with inlined frames.
    pub fn stack(&self, trace: &Trace, frames: impl IntoIterator<Item = Frame>) -> Vec<Location> {
        frames.into_iter().flat_map(|frame| self.frame(trace, frame).to_vec()).collect()
    }

    /// Why some of the frames asked for so far have no symbols, or their variables no bounds, as sentences.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.stored_notes.clone();
        notes.extend(self.images.lock().values().flat_map(|image| image.notes()));
        notes.into_iter().collect()
    }
}
