//! A trace that belongs to the run, from when it is found until it is handed over.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use cutrace_format::header::{HEADER_BYTES, Header};
use rustix::process::{Resource, getrlimit};

use super::{Collected, News};
use crate::pack;
use crate::trace::{Bytes, Error, Index, Packer, Problem, Trace};

/// Descriptors that are left for listing, packing, reading and symbols.
const SPARE_DESCRIPTORS: u64 = 64;

/// Rations descriptors. A trace that gets one can still be read after it has been removed.
/// The kernel gives out the lowest free number, so the highest numbers stay free if they are never kept.
pub(super) fn hold(file: File) -> Option<File> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (file.as_raw_fd() as u64 + SPARE_DESCRIPTORS < limit).then_some(file)
}

pub(super) struct Tracked {
    pub path: PathBuf,
    pub header: Header,
    pub held: Option<File>,
}

impl Tracked {
    pub fn open(&self) -> io::Result<File> {
        if let Some(held) = &self.held {
            return held.try_clone();
        }
        let (file, mut start) = (pack::open_in_place(&self.path)?, [0; HEADER_BYTES]);
        file.read_exact_at(&mut start, 0)?;
        if Header::parse(&start).is_ok_and(|header| header.trace_id == self.header.trace_id) {
            Ok(file)
        } else {
            Err(io::Error::other("it has been overwritten"))
        }
    }

    fn is_in_place(&self, file: &File) -> bool {
        let identity = |status: std::fs::Metadata| (status.dev(), status.ino());
        self.path.symlink_metadata().map(identity).ok() == file.metadata().map(identity).ok()
    }

    fn pack(&self, packer: &mut Packer) -> io::Result<()> {
        let Some(file) = self.open().ok().filter(|file| self.is_in_place(file)) else { return Ok(()) };
        let bytes = Bytes::File(file);
        // Whatever keeps it from being read is told when it is collected.
        let Ok(index) = Index::read(&bytes) else { return Ok(()) };
        // The original was never synced either, and a run must not wait for the disk.
        match pack::replace(&self.path, &bytes, index, None, packer, |_| Ok(())) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// Reads the trace through the descriptor, when its path no longer leads to it.
    fn rescue(&self, packer: &mut Packer) -> Option<Vec<u8>> {
        let bytes = Bytes::File(self.open().ok()?);
        pack::abridged(&bytes, &Index::read(&bytes).ok()?, packer).ok()?
    }

    fn collect(&self, packer: &mut Packer) -> Collected {
        let problem = match Trace::open(&self.path) {
            Ok(trace) if trace.id() == self.header.trace_id || trace.id() == 0 => {
                return Collected::InPlace(Box::new(trace));
            }
            Ok(_) => io::Error::other("it has been overwritten").into(),
            Err(Error { problem: Problem::Unstarted, .. }) => io::Error::other("it has been emptied").into(),
            Err(error) => error.problem,
        };
        match self.rescue(packer) {
            Some(bytes) => Collected::Rescued(self.path.clone(), bytes),
            None => Collected::Unreadable(Error::new(&self.path, problem)),
        }
    }

    /// Packs the trace if its process image `has_ended`, reads it, and tells of it.
    pub fn hand_over(self, has_ended: bool, packer: &mut Packer, tell: impl Fn(News)) {
        if has_ended && let Err(error) = self.pack(packer) {
            tell(News::Trouble(self.path.clone(), error));
        }
        tell(News::Collected(self.collect(packer)));
        tell(News::Done(self.path));
    }
}
