//! Files. A descriptor is only ever held for a moment, because the program may close or reuse any.

use std::ffi::{CStr, CString};

use super::memory::{self, Mapping};
use super::{Errno, Result, calls, query};

const BUFFER_BYTES: usize = libc::PATH_MAX as usize;

fn terminated(path: &[u8]) -> Result<CString> {
    CString::new(path).map_err(|_| Errno(libc::EINVAL))
}

pub fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if name.starts_with(b"/") {
        name.to_vec()
    } else {
        [folder, b"/", name.strip_prefix(b"./").unwrap_or(name)].concat()
    }
}

pub fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)
}

pub fn working_directory() -> Result<Vec<u8>> {
    let mut buffer = vec![0; BUFFER_BYTES];
    let length = calls::getcwd(&mut buffer)?;
    Ok(buffer[..length.saturating_sub(1)].to_vec())
}

pub fn read_link(path: &CStr) -> Result<Vec<u8>> {
    read_link_into(path, &mut vec![0; BUFFER_BYTES]).map(Vec::from)
}

/// Makes a folder that only the user can enter.
pub fn make_folder(path: &[u8]) -> Result<usize> {
    calls::mkdir(&terminated(path)?, 0o700)
}

pub fn remove(path: &[u8]) -> Result<usize> {
    calls::unlink(&terminated(path)?)
}

pub fn is_open_for_writing(descriptor: i32) -> Result<bool> {
    Ok(calls::status_flags(descriptor)? as i32 & libc::O_ACCMODE != libc::O_RDONLY)
}

pub fn status_of(descriptor: i32) -> Result<libc::stat64> {
    query(|status| calls::fstat(descriptor, status))
}

pub fn status_at(path: &CStr) -> Result<libc::stat64> {
    query(|status| calls::stat(path, status))
}

/// `mode` is `R_OK` or `X_OK`.
pub fn may_access(path: &CStr, mode: i32) -> bool {
    calls::access(path, mode).is_ok()
}

pub fn has_capabilities(path: &CStr) -> bool {
    calls::xattr_length(path, c"security.capability").is_ok()
}

/// Allocates nothing.
pub fn read_link_into<'a>(path: &CStr, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
    let length = calls::readlink(path, buffer)?;
    Ok(&buffer[..length])
}

pub struct File(i32);

impl File {
    /// A file that this creates is private to the user.
    pub fn open(path: &[u8], flags: i32) -> Result<Self> {
        Self::open_terminated(&terminated(path)?, flags)
    }

    /// Allocates nothing.
    pub fn open_terminated(path: &CStr, flags: i32) -> Result<Self> {
        let descriptor = calls::open(path, flags | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_LARGEFILE, 0o600)?;
        Ok(Self(descriptor as i32))
    }

    /// Sends to the Unix socket with this abstract name, without waiting.
    pub fn send_datagram(name: &[u8], datagram: &[u8]) -> Result<usize> {
        let address = [&(libc::AF_UNIX as libc::sa_family_t).to_ne_bytes()[..], &[0], name].concat();
        let socket = Self(calls::socket(libc::AF_UNIX, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC)? as i32);
        calls::sendto(socket.0, datagram, libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL, &address)
    }

    pub fn status(&self) -> Result<libc::stat64> {
        status_of(self.0)
    }

    pub fn set_length(&self, length: u64) -> Result<usize> {
        calls::ftruncate(self.0, length)
    }

    /// Takes a shared lock, which on most file systems lasts while the file is mapped.
    pub fn lock_shared(&self) -> Result<usize> {
        calls::flock(self.0, libc::LOCK_SH)
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        calls::pread(self.0, buffer, offset)
    }

    /// Reads to the end, for files in /proc, which have no size.
    pub fn read_all(&self) -> Result<Vec<u8>> {
        let (mut content, mut buffer) = (Vec::new(), vec![0; BUFFER_BYTES]);
        loop {
            match calls::read_next(self.0, &mut buffer)? {
                0 => return Ok(content),
                length => content.extend_from_slice(&buffer[..length]),
            }
        }
    }

    /// The names in a folder.
    pub fn names(&self) -> Result<Vec<Vec<u8>>> {
        let (mut names, mut buffer) = (Vec::new(), vec![0; BUFFER_BYTES]);
        loop {
            let length = calls::getdents(self.0, &mut buffer)?;
            if length == 0 {
                return Ok(names);
            }
            let mut rest = &buffer[..length];
            while let Some(&[low, high]) = rest.get(16..18) {
                names.push(rest[19..].iter().copied().take_while(|byte| *byte != 0).collect());
                rest = &rest[usize::from(u16::from_le_bytes([low, high]))..];
            }
        }
    }

    /// Maps the start of the file for writing, for good.
    pub fn map_shared(&self, length: usize) -> Result<usize> {
        // SAFETY: without MAP_FIXED nothing is replaced.
        unsafe { memory::map_at(0, length, memory::READ_WRITE, libc::MAP_SHARED, self.0) }
    }

    pub fn map_for_reading(&self) -> Result<Mapping> {
        let length = usize::try_from(self.status()?.st_size).map_err(|_| Errno(libc::ENOMEM))?;
        // SAFETY: without MAP_FIXED nothing is replaced.
        let start = unsafe { memory::map_at(0, length, libc::PROT_READ, libc::MAP_PRIVATE, self.0) }?;
        Ok(Mapping(start..start + length))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        let _ = calls::close(self.0);
    }
}

/// Allocates nothing.
pub fn is_readable(path: &[u8]) -> bool {
    let mut terminated = [0; 512];
    let Some(start) = terminated.get_mut(..=path.len()) else { return true };
    start[..path.len()].copy_from_slice(path);
    CStr::from_bytes_until_nul(&terminated).is_ok_and(|path| may_access(path, libc::R_OK))
}

pub fn exists(path: &[u8]) -> bool {
    terminated(path).is_ok_and(|path| may_access(&path, libc::F_OK))
}
