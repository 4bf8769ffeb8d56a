//! Where a trace's bytes come from. Files are read and not mapped: one may shrink or have holes.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

pub(crate) enum Bytes {
    File(File),
    Memory(Vec<u8>),
}

impl Bytes {
    pub fn length(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    /// Fills as much of `buffer` as exists, and returns that part.
    pub fn read<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let mut filled = 0;
        while filled < buffer.len() {
            let at = offset + filled as u64;
            let more = match self {
                Self::File(file) => file.read_at(&mut buffer[filled..], at)?,
                Self::Memory(bytes) => {
                    io::Read::read(&mut bytes.get(at as usize..).unwrap_or_default(), &mut buffer[filled..])?
                }
            };
            if more == 0 {
                break;
            }
            filled += more;
        }
        Ok(&buffer[..filled])
    }

    /// Replaces `buffer` with up to `length` bytes.
    pub fn read_into(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        buffer.resize(length, 0);
        let filled = self.read(offset, buffer)?.len();
        buffer.truncate(filled);
        Ok(())
    }

    /// The first offset from `offset` on that is not in a hole.
    pub fn skip_hole(&self, offset: u64) -> Option<u64> {
        let Self::File(file) = self else { return Some(offset) };
        match rustix::fs::seek(file, rustix::fs::SeekFrom::Data(offset)) {
            Err(rustix::io::Errno::NXIO) => None,
            found => Some(found.unwrap_or(offset)),
        }
    }
}

pub(super) struct Source {
    /// Empty for a trace in memory.
    path: PathBuf,
    /// The cursors of one trace share a descriptor, which closes with the last of them.
    shared: Mutex<Weak<Bytes>>,
    /// Bytes that could not be found again by the path.
    kept: Option<Arc<Bytes>>,
}

/// How many sources keep a file open.
static FILES_KEPT: AtomicU64 = AtomicU64::new(0);
/// They may take one part in this many of the descriptors.
const SHARE_OF_DESCRIPTORS: u64 = 4;

impl Source {
    pub fn file(path: &Path) -> Self {
        Self { path: path.into(), shared: Mutex::default(), kept: None }
    }

    pub fn memory(bytes: Vec<u8>) -> Self {
        Self { path: PathBuf::new(), shared: Mutex::default(), kept: Some(Bytes::Memory(bytes).into()) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn open(&self) -> io::Result<Arc<Bytes>> {
        let mut shared = self.shared.lock();
        if let Some(bytes) = self.kept.clone().or_else(|| shared.upgrade()) {
            return Ok(bytes);
        }
        let bytes = Arc::new(Bytes::File(open_regular(&self.path)?));
        *shared = Arc::downgrade(&bytes);
        Ok(bytes)
    }

    /// For a live trace. When its process ends, a packed file takes its path, with the events in other places.
    pub fn keep_open(&mut self, bytes: Arc<Bytes>) {
        let most = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / SHARE_OF_DESCRIPTORS;
        let count_one = |kept: u64| (kept < most).then_some(kept + 1);
        if self.kept.is_none() && FILES_KEPT.fetch_update(Relaxed, Relaxed, count_one).is_ok() {
            self.kept = Some(bytes);
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if let Some(Bytes::File(_)) = self.kept.as_deref() {
            FILES_KEPT.fetch_sub(1, Relaxed);
        }
    }
}

/// Opens a file for reading, and refuses a pipe or a device instead of waiting on it.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}
