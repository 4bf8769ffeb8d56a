//! Where a trace's bytes come from. Files are read and not mapped: one may shrink or have holes.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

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

pub(super) enum Source {
    /// The cursors of one trace share a descriptor, which closes with the last of them.
    File(PathBuf, Mutex<Weak<Bytes>>),
    Memory(Arc<Bytes>),
}

impl Source {
    pub fn file(path: &Path) -> Self {
        Self::File(path.into(), Mutex::default())
    }

    pub fn memory(bytes: Vec<u8>) -> Self {
        Self::Memory(Bytes::Memory(bytes).into())
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::File(path, _) => path,
            Self::Memory(_) => Path::new(""),
        }
    }

    pub fn open(&self) -> io::Result<Arc<Bytes>> {
        match self {
            Self::Memory(bytes) => Ok(bytes.clone()),
            Self::File(path, shared) => {
                let mut shared = shared.lock();
                if let Some(bytes) = shared.upgrade() {
                    return Ok(bytes);
                }
                let bytes = Arc::new(Bytes::File(open_regular(path)?));
                *shared = Arc::downgrade(&bytes);
                Ok(bytes)
            }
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
