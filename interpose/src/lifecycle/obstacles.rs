//! Reads from a program's file whether the library can be preloaded into it. Nothing here allocates.

#![forbid(unsafe_code)]

use std::ffi::CStr;
use std::io::Write;

use cutrace_format::header::Architecture;

use crate::arch::{ARCHITECTURE, system};
use crate::env::{config, identity};
use crate::sys;
use crate::sys::file::{self, File};

/// The kernel reads this much of a `#!` line, and follows this many of them.
const START_BYTES: usize = 256;
const MOST_INTERPRETERS: usize = 5;
const MACHINE_OFFSET: usize = 18;
const WITHOUT_32_BITS: &str = "is a 32-bit program, and LD_PRELOAD has no library for it; `cutrace lib-path` has one \
    if cutrace is built with gcc-multilib and `rustup target add i686-unknown-linux-gnu`";
const WITHOUT_64_BITS: &str =
    "is a 64-bit program, and LD_PRELOAD has no library for it; use the path that `cutrace lib-path` prints";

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
    let architecture = Architecture::new(half_word(MACHINE_OFFSET), word_bytes);
    let is_companion = system::COMPANION.is_some_and(|(companion, _)| companion == architecture);
    if architecture != ARCHITECTURE && !is_companion {
        return Some("is built for another processor");
    }
    // Three of the header's fields are words.
    let word = usize::from(word_bytes);
    let mut segments = [0; 8];
    segments[..word].copy_from_slice(&start[24 + word..][..word]);
    let segments = usize::try_from(u64::from_le_bytes(segments)).ok()?;
    let (segment_bytes, segment_count) = (half_word(30 + 3 * word), half_word(32 + 3 * word));
    let without_library = if word == 4 { WITHOUT_32_BITS } else { WITHOUT_64_BITS };
    let if_dynamic = (is_companion && !config::get().inheritance.serves_companion()).then_some(without_library);
    for index in 0..usize::from(segment_count) {
        let offset = segments.checked_add(index * usize::from(segment_bytes))?;
        let mut kind = [0; 4];
        match start.get(offset..).and_then(<[u8]>::first_chunk) {
            Some(known) => kind = *known,
            None => _ = file.read_at(&mut kind, offset as u64).ok().filter(|length| *length == 4)?,
        }
        if u32::from_ne_bytes(kind) == libc::PT_INTERP {
            return if_dynamic;
        }
    }
    // The loader has no loader either, and preloads as usual when it is run as a command.
    let name = file::base_name(path.to_bytes());
    let is_loader = name == b"ld.so" || name.starts_with(b"ld-") && name.windows(3).any(|part| part == b".so");
    if is_loader { if_dynamic } else { Some("is statically linked") }
}
