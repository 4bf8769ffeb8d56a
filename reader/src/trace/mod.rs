//! Opens traces: live, half drained or packed, whole or damaged.
//!
//! A [`Trace`] holds its [`Records`] and an index of its chunks. Events stay on disk until a
//! [`Cursor`] reads them, and only a trace that has not been packed keeps its file open without one.
//!
//! ```no_run
//! use cutrace_reader::trace::{self, Step};
//!
//! for trace in trace::open_all(&["cutrace.app.41".into()])?.traces {
//!     for stream in trace.streams() {
//!         let entries = trace.cursor(stream).filter(|step| matches!(step, Step::Entry(_))).count();
//!         println!("process {}: {entries} entries", trace.process().pid);
//!     }
//! }
//! # Ok::<(), trace::Error>(())
//! ```

#[cfg(test)]
mod builder;
mod chunks;
mod cursor;
mod error;
#[doc(hidden)]
pub mod excerpt;
mod find;
mod index;
mod lease;
mod liveness;
mod records;
mod source;
mod stacks;
mod store;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension::Extension;
use cutrace_format::extension::SourceLine;
use cutrace_format::header::{Architecture, Header};
use cutrace_format::record::{Frame, Module, Process};
use cutrace_format::ring::Counters;
use cutrace_format::{CallId, StackId};

pub use cursor::{Cursor, Step, Stream};
pub use error::{Damage, Error, Problem};
pub use find::{Opened, find, open_all};
pub use records::{Ending, RecordedFinding, Records};

#[cfg(test)]
pub(crate) use builder::TraceBuilder;
pub(crate) use chunks::{Chunk, Columns};
pub(crate) use cursor::Batch;
pub(crate) use find::is_only_unstarted;
pub(crate) use index::Index;
pub(crate) use lease::has_no_writer;
pub(crate) use liveness::{Author, Processes, Sighting, is_locked};
pub(crate) use source::{Bytes, open_regular};
pub(crate) use store::{Packer, write_packed};

use source::Source;

/// A stack that claims more frames than this is cut here, which also ends a cycle in damaged input.
pub(crate) const MAX_DEPTH: usize = 1024;

/// One process image's recording.
pub struct Trace {
    source: Source,
    header: Header,
    architecture: Architecture,
    counters: Counters,
    streams: Vec<Stream>,
    records: Arc<Records>,
    /// The records of the images that this one was forked from, nearest first.
    inherited: Vec<Arc<Records>>,
    damage: Vec<Damage>,
}

impl Trace {
    /// Opens one file. [`open_all`] also connects forked processes to their parents' stacks.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::read(Source::file(path))
    }

    /// Opens a trace that is held in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        Self::read(Source::memory(bytes))
    }

    fn read(mut source: Source) -> Result<Self, Error> {
        let contents = source.open().map_err(Problem::from).and_then(|bytes| {
            let mut index = Index::read(&bytes)?;
            let records = Records::read(&bytes, &mut index)?;
            if !index.header.is_packed() {
                source.keep_open(bytes);
            }
            Ok((index, records))
        });
        let (index, records) = contents.map_err(|problem| Error::new(source.path(), problem))?;
        let events: Vec<_> = index.chunks.into_iter().filter(|chunk| chunk.header.kind == ChunkKind::Events).collect();
        let streams = events.chunk_by(|one, next| one.header.stream == next.header.stream).map(Stream::new).collect();
        let Index { header, architecture, counters, damage, .. } = index;
        Ok(Self {
            source,
            header,
            architecture,
            counters,
            streams,
            records: records.into(),
            inherited: Vec::new(),
            damage,
        })
    }

    /// Checks every chunk of events, which opening does not. Afterwards [`events`](Self::events),
    /// [`events_lost`](Self::events_lost) and [`damage`](Self::damage) are exact for a damaged file too.
    pub fn verify(&mut self) {
        let Ok(bytes) = self.source.open() else { return };
        let mut columns = Columns::default();
        let mut damaged = 0;
        for stream in &mut self.streams {
            stream.chunks.retain(|chunk| {
                let is_intact = columns.load(&bytes, chunk).is_ok();
                damaged += u64::from(!is_intact && !chunk.was_overwritten(&bytes));
                is_intact
            });
        }
        self.streams.retain(|stream| !stream.chunks.is_empty());
        if damaged > 0 {
            self.damage.push(Damage::EventChunks(damaged));
        }
    }

    /// The file, or an empty path for a trace in memory.
    pub fn path(&self) -> &Path {
        self.source.path()
    }

    /// Tells this process image from every other; a forked child's `Fork::parent_trace` names it.
    pub fn id(&self) -> u64 {
        self.header.trace_id
    }

    /// The processor that the program ran on.
    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    /// The ring's counters, which include what found no room in the file.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Everything but the events.
    pub fn records(&self) -> &Records {
        &self.records
    }

    /// Who was traced. Only the pid is filled in when the record is lost.
    pub fn process(&self) -> &Process {
        &self.records.process
    }

    /// What is wrong with the file. Events that made room for newer ones are no damage.
    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    /// The streams of events, by id.
    pub fn streams(&self) -> &[Stream] {
        &self.streams
    }

    /// Reads a stream from its start.
    pub fn cursor<'a>(&'a self, stream: &'a Stream) -> Cursor<'a> {
        self.cursor_near(stream, 0)
    }

    /// Reads a stream from the start of the chunk that holds its event number `event`.
    pub fn cursor_near<'a>(&'a self, stream: &'a Stream, event: u64) -> Cursor<'a> {
        Cursor::new(self.source.open().ok(), stream, event)
    }

    /// The events that the file holds.
    pub fn events(&self) -> u64 {
        self.streams.iter().map(Stream::events).sum()
    }

    /// The events that happened and are not in the file.
    pub fn events_lost(&self) -> u64 {
        self.streams.iter().map(Stream::events_lost).fold(self.counters.events_unrecorded, u64::saturating_add)
    }

    /// Frees the stacks, extents and inventories, for a caller that keeps many traces for their findings and counts.
    #[doc(hidden)]
    pub fn forget_stacks(&mut self) {
        let has_shortage = self.records.extensions.iter().any(|extension| matches!(extension, Extension::Shortage(_)));
        if let Some(records) = Arc::get_mut(&mut self.records).filter(|_| !has_shortage) {
            (records.stacks, records.extents) = Default::default();
            records.extensions.retain(|extension| !matches!(extension, Extension::Inventory(_)));
        }
    }

    fn look_up<'a, T>(&'a self, find: impl Fn(&'a Records) -> Option<T>) -> Option<T> {
        find(&self.records).or_else(|| self.inherited.iter().find_map(|records| find(records)))
    }

    /// The module that a frame names.
    pub fn module(&self, id: u16) -> Option<&Module> {
        self.look_up(|records| records.modules.get(&id))
    }

    /// The source of a frame that no ELF file describes, innermost inlined function first.
    pub(crate) fn source_of(&self, frame: Frame) -> Option<&[SourceLine]> {
        self.look_up(|records| records.sources.get(&frame)).map(Vec::as_slice)
    }

    pub(crate) fn has_python(&self) -> bool {
        self.look_up(|records| records.source_lines().next()).is_some()
    }

    /// A hooked function's name, or `?` where its definition is lost.
    pub fn call_name(&self, id: CallId) -> &str {
        self.records.calls.get(&id).map_or("?", String::as_str)
    }

    /// A kernel's mangled name.
    pub fn kernel_name(&self, id: u32) -> Option<&[u8]> {
        self.records.kernels.get(&id).map(Vec::as_slice)
    }

    /// The stack ids below this are few enough to index a vector. Others may occur too.
    pub(crate) fn dense_stacks(&self) -> usize {
        self.records.stacks.dense_ids()
    }

    /// The stack that a stack was called from, and its innermost frame.
    pub(crate) fn innermost(&self, id: StackId) -> Option<(StackId, Frame)> {
        self.look_up(|records| records.stacks.get(id).filter(|_| id != 0))
    }

    /// A stack's frames, innermost first. It ends early where a definition is lost.
    pub fn frames(&self, mut id: StackId) -> impl Iterator<Item = Frame> + '_ {
        let next = move || {
            let (caller, frame) = self.innermost(id)?;
            id = caller;
            Some(frame)
        };
        std::iter::from_fn(next).take(MAX_DEPTH)
    }
}
