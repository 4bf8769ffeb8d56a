//! Mappings, and finding out whether an address can be touched.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Errno, Result, call};
use crate::arch::{PAGE, system};

pub const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
pub const MADV_GUARD_INSTALL: i32 = 102;
pub const MADV_GUARD_REMOVE: i32 = 103;

static IS_LOCKING_LIMITED: AtomicBool = AtomicBool::new(false);

/// Keeps a mapping of the library's from counting against a limit on locked memory that has been reached before.
pub fn spare_lock_limit(range: Range<usize>) {
    if IS_LOCKING_LIMITED.load(Relaxed) {
        // SAFETY: changes no content, and no access.
        let _ = unsafe { call(libc::SYS_munlock, [range.start, range.len()]) };
    }
}

pub fn page_start(address: usize) -> usize {
    address & !(PAGE - 1)
}

/// # Safety
/// With `MAP_FIXED`, nothing needs what lies at `address`.
pub unsafe fn map_at(address: usize, length: usize, protection: i32, flags: i32, descriptor: i32) -> Result<usize> {
    let args = [address, length, protection as usize, flags as usize, descriptor as usize, 0];
    // SAFETY: the kernel replaces memory only at a fixed address, where nothing is needed.
    unsafe { call(system::MMAP, args) }
}

/// Maps zeros where the kernel chooses.
pub fn map(length: usize, protection: i32, flags: i32) -> Result<usize> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags & !libc::MAP_FIXED;
    // SAFETY: without MAP_FIXED nothing is replaced.
    let anywhere = |length| unsafe { map_at(0, length, protection, flags, -1) };
    if !IS_LOCKING_LIMITED.load(Relaxed) {
        match anywhere(length) {
            // `mlockall` has used up the limit on locked memory, mostly for the library's sake.
            Err(Errno(libc::EAGAIN)) => IS_LOCKING_LIMITED.store(true, Relaxed),
            result => return result,
        }
    }
    let page = anywhere(PAGE)?;
    spare_lock_limit(page..page + PAGE);
    // SAFETY: nobody has seen the page. An unlocked mapping stays so as it grows.
    unsafe { remap(page..page + PAGE, length, 0, 0).inspect_err(|_| unmap(page..page + PAGE)) }
}

/// Maps `length` bytes, a multiple of the page size, at a multiple of `alignment`.
pub fn map_aligned(length: usize, alignment: usize, protection: i32, flags: i32) -> Result<usize> {
    let padded = length.checked_add(alignment - PAGE).ok_or(Errno(libc::ENOMEM))?;
    let start = map(padded, protection, flags)?;
    // The highest place abuts the mapping made before, so the kernel can merge the two.
    let aligned = (start + padded - length) & !(alignment - 1);
    // SAFETY: both ends are parts of the new mapping that nobody has seen.
    unsafe {
        unmap(start..aligned);
        unmap(aligned + length..start + padded);
    }
    Ok(aligned)
}

/// # Safety
/// Nothing uses the range any more.
pub unsafe fn unmap(range: Range<usize>) {
    if !range.is_empty() {
        // SAFETY: only this range goes, and it is unused.
        let _ = unsafe { call(libc::SYS_munmap, [range.start, range.len()]) };
    }
}

/// # Safety
/// Whatever the flags move or replace is not in use.
pub unsafe fn remap(from: Range<usize>, length: usize, flags: i32, to: usize) -> Result<usize> {
    let flags = (libc::MREMAP_MAYMOVE | flags) as usize;
    // SAFETY: only `from` and the target change, and neither is in use.
    unsafe { call(libc::SYS_mremap, [from.start, from.len(), length, flags, to]) }
}

/// # Safety
/// The range can bear the advice; some advice discards its content.
pub unsafe fn advise(range: Range<usize>, advice: i32) -> Result<usize> {
    // SAFETY: the advice affects only this range, which can bear it.
    unsafe { call(libc::SYS_madvise, [range.start, range.len(), advice as usize]) }
}

/// Advice that leaves this process's memory as it is.
#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Hint {
    HugePages = libc::MADV_HUGEPAGE,
    NoHugePages = libc::MADV_NOHUGEPAGE,
    Inherit = libc::MADV_DOFORK,
    KeepOnFork = libc::MADV_KEEPONFORK,
    Populate = libc::MADV_POPULATE_WRITE,
}

pub fn hint(range: Range<usize>, hint: Hint) -> Result<usize> {
    // SAFETY: none of these changes any content or takes any access away.
    unsafe { advise(range, hint as i32) }
}

/// # Safety
/// Nothing needs an access that is taken away.
pub unsafe fn protect(range: Range<usize>, protection: i32) -> Result<usize> {
    // SAFETY: no content changes, and no access that is lost is needed.
    unsafe { call(libc::SYS_mprotect, [range.start, range.len(), protection as usize]) }
}

/// Asks through futex, which reports a bad address instead of faulting and which sandboxes allow.
pub fn is_readable(address: usize) -> bool {
    let operation = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG) as usize;
    let word = address & !3;
    // SAFETY: compares the word, and wakes and moves no waiter.
    let result = unsafe { call(libc::SYS_futex, [word, operation, 0, 0, word, 0]) };
    matches!(result, Ok(_) | Err(Errno(libc::EAGAIN)))
}

/// Like [`is_readable`]. It faults the page in, so it also tells whether a file's page has room on disk.
/// Says yes where a sandbox does not let it ask.
pub fn is_writable(address: usize) -> bool {
    let operation = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG) as usize;
    let (unwatched, or_with_zero) = (0u32, (libc::FUTEX_OP_OR as usize) << 28 | 0x7a5);
    let args = [&raw const unwatched as usize, operation, 0, 0, address & !3, or_with_zero];
    // SAFETY: atomically leaves the word as it is. At worst it wakes a waiter, which futex users must allow for.
    matches!(unsafe { call(libc::SYS_futex, args) }, Ok(_) | Err(Errno(libc::EPERM)))
}

/// Gives a shared file mapping's pages room on disk, so that writing to them cannot raise SIGBUS.
pub fn secure(range: Range<usize>) -> bool {
    static CANNOT_POPULATE: AtomicBool = AtomicBool::new(false);
    if !CANNOT_POPULATE.load(Relaxed) {
        match hint(range.clone(), Hint::Populate) {
            Err(Errno(libc::EINVAL | libc::EPERM)) => CANNOT_POPULATE.store(true, Relaxed),
            result => return result.is_ok(),
        }
    }
    range.step_by(PAGE).all(is_writable)
}

/// Copies as much of `length` bytes at `address` as can be read.
pub fn read_available(address: usize, length: usize) -> Vec<u8> {
    let end = address.saturating_add(length);
    let end = (page_start(address)..end).step_by(PAGE).find(|page| !is_readable(*page)).unwrap_or(end);
    // SAFETY: the kernel has just read each page. Volatile, because the program may be writing.
    (address..end).map(|byte| unsafe { (byte as *const u8).read_volatile() }).collect()
}

/// Whether `mlockall` makes whatever is mapped from now on resident.
pub fn locks_new_mappings() -> bool {
    // SAFETY: the page is new, and holds nothing. Only a locked one refuses the advice.
    Mapping::scratch(PAGE)
        .is_ok_and(|page| unsafe { advise(page.range(), libc::MADV_DONTNEED) } == Err(Errno(libc::EINVAL)))
}

/// A mapping that is undone when dropped.
pub struct Mapping(pub(super) Range<usize>);

impl Mapping {
    /// Zeros that cost nothing until they are touched.
    pub fn scratch(length: usize) -> Result<Self> {
        map(length, READ_WRITE, libc::MAP_NORESERVE).map(|start| Self(start..start + length))
    }

    /// The same with a guard at its low end, where that costs no mapping. One by `mprotect` would halve the number
    /// of threads that fit the kernel's limit.
    pub fn stack(length: usize) -> Result<Self> {
        let start = map(length, READ_WRITE, libc::MAP_NORESERVE | libc::MAP_STACK)?;
        // SAFETY: the page is new, and the mapping is not read as bytes.
        let _ = unsafe { advise(start..start + PAGE, MADV_GUARD_INSTALL) };
        Ok(Self(start..start + length))
    }

    pub fn range(&self) -> Range<usize> {
        self.0.clone()
    }

    pub fn start(&self) -> usize {
        self.0.start
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: readable until dropped.
        unsafe { std::slice::from_raw_parts(self.0.start as *const u8, self.0.len()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `bytes` borrows from `self`, so none is left.
        unsafe { unmap(self.0.clone()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_tell_protections_apart() {
        let probe = |protection| map(PAGE, protection, 0).map(|page| (is_readable(page), is_writable(page)));
        assert_eq!(probe(READ_WRITE), Ok((true, true)));
        assert_eq!(probe(libc::PROT_READ), Ok((true, false)));
        assert_eq!(probe(libc::PROT_NONE), Ok((false, false)));
        assert!(!is_readable(usize::MAX / 0xff * 0xfe));
    }

    #[test]
    fn reading_stops_at_an_unreadable_page() {
        let start = map(2 * PAGE, READ_WRITE, 0).unwrap();
        // SAFETY: the page is this test's own.
        unsafe { protect(start + PAGE..start + 2 * PAGE, libc::PROT_NONE) }.unwrap();
        assert_eq!(read_available(start + PAGE - 5, 100).len(), 5);
        assert_eq!(read_available(start + PAGE + 5, 100).len(), 0);
    }
}
