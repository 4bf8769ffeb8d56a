//! Reads from a program's file whether the library can be preloaded into it. Nothing here allocates.

#![forbid(unsafe_code)]

use std::ffi::CStr;
use std::io::Write;

use crate::arch::{ARCHITECTURE, WORD};
use crate::env::identity;
use crate::sys;
use crate::sys::file::{self, File};

/// The kernel reads this much of a `#!` line, and follows this many of them.
const START_BYTES: usize = 256;
const MOST_INTERPRETERS: usize = 5;
/// Where an ELF header has its fields.
const MACHINE_OFFSET: usize = 18;
const SEGMENTS_OFFSET: usize = 24 + WORD;
const SEGMENT_BYTES_OFFSET: usize = 30 + 3 * WORD;
const SEGMENT_COUNT_OFFSET: usize = 32 + 3 * WORD;

/// A path on the stack.
pub struct PathBuffer([u8; 768]);

impl PathBuffer {
    pub fn new() -> Self {
        Self([0; _])
    }

    /// Fails if the parts are too long together.
    pub fn set(&mut self, parts: &[&[u8]]) -> Option<()> {
        let mut rest = &mut self.0[..];
        parts.iter().chain([&&b"\0"[..]]).try_for_each(|part| rest.write_all(part)).ok()
    }

    pub fn get(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

/// Why a program goes unchecked.
pub struct Obstacle {
    /// What is said of the file, such as `is statically linked`.
    pub predicate: &'static str,
    pub is_in_interpreter: bool,
}

/// Whether an `exec` of this path gets as far as reading the file.
pub fn is_executable(path: &CStr) -> bool {
    let is_regular = file::status_at(path).is_ok_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFREG);
    is_regular && file::may_access(path, libc::X_OK)
}

/// Leaves in `path` the file that the kernel loads, which for a script is its interpreter.
pub fn find(path: &mut PathBuffer) -> Option<Obstacle> {
    for depth in 0..MOST_INTERPRETERS {
        let status =
            file::status_at(path.get()).ok().filter(|status| status.st_mode & libc::S_IFMT == libc::S_IFREG)?;
        // A program need not be readable.
        let (opened, mut start) = (File::open_terminated(path.get(), libc::O_RDONLY).ok(), [0; START_BYTES]);
        let length = opened.as_ref().and_then(|file| file.read_at(&mut start, 0).ok()).unwrap_or(0);
        if let Some(line) = start[..length].strip_prefix(b"#!") {
            let line = line.split(|byte| *byte == b'\n').next()?;
            path.set(&[line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?])?;
            continue;
        }
        let in_content = opened.and_then(|file| obstacle_in_elf(&file, &start, path.get()));
        let predicate = in_content.or_else(|| obstacle_in_rights(path.get(), &status))?;
        return Some(Obstacle { predicate, is_in_interpreter: depth > 0 });
    }
    None
}

/// The loader ignores `LD_PRELOAD` in a program that gains rights.
fn obstacle_in_rights(path: &CStr, status: &libc::stat64) -> Option<&'static str> {
    let has = |bits| status.st_mode & bits == bits;
    if has(libc::S_ISUID) && sys::owner_ids().is_ok_and(|(user, _)| user != status.st_uid) {
        Some("is setuid, so it ignores LD_PRELOAD")
    } else if has(libc::S_ISGID | libc::S_IXGRP) && sys::owner_ids().is_ok_and(|(_, group)| group != status.st_gid) {
        Some("is setgid, so it ignores LD_PRELOAD")
    } else if identity::auxiliary(libc::AT_UID) != 0 && file::has_capabilities(path) {
        Some("has capabilities, so it ignores LD_PRELOAD")
    } else {
        None
    }
}

fn obstacle_in_elf(file: &File, start: &[u8; START_BYTES], path: &CStr) -> Option<&'static str> {
    let half_word = |offset: usize| u16::from_ne_bytes([start[offset], start[offset + 1]]);
    if !start.starts_with(b"\x7fELF") {
        return None;
    }
    let word_bytes = if start[libc::EI_CLASS] == libc::ELFCLASS32 { 4 } else { 8 };
    if word_bytes != ARCHITECTURE.word_bytes {
        return Some(if word_bytes == 4 { "is a 32-bit program" } else { "is a 64-bit program" });
    } else if half_word(MACHINE_OFFSET) != ARCHITECTURE.elf_machine {
        return Some("is built for another processor");
    }
    let segments = usize::from_ne_bytes(*start[SEGMENTS_OFFSET..].first_chunk()?);
    for index in 0..usize::from(half_word(SEGMENT_COUNT_OFFSET)) {
        let offset = segments.checked_add(index * usize::from(half_word(SEGMENT_BYTES_OFFSET)))?;
        let mut kind = [0; 4];
        match start.get(offset..).and_then(<[u8]>::first_chunk) {
            Some(known) => kind = *known,
            None => _ = file.read_at(&mut kind, offset as u64).ok().filter(|length| *length == 4)?,
        }
        if u32::from_ne_bytes(kind) == libc::PT_INTERP {
            return None;
        }
    }
    // The loader has no loader either, and preloads as usual when it is run as a command.
    let name = file::base_name(path.to_bytes());
    let is_loader = name == b"ld.so" || name.starts_with(b"ld-") && name.windows(3).any(|part| part == b".so");
    if is_loader { None } else { Some("is statically linked") }
}
