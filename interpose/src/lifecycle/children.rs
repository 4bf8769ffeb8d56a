//! Names the programs that this one starts and that will go unchecked, since they cannot say so themselves.
//!
//! The caller may be a `vfork` child, which runs in its parent's memory. So the caveat is put together on the
//! stack, and goes into the trace as another thread's would: without allocating, and without waiting for a lock.

#![forbid(unsafe_code)]

use std::ffi::CStr;
use std::io::{Cursor, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension;

use super::obstacles::{self, PathBuffer};
use crate::env::{config, identity, process};
use crate::sys::table::mix;
use crate::sys::{file, stderr};
use crate::trace::{self, records};

/// Where libc looks without a `PATH`.
const DEFAULT_PATH: &[u8] = b"/bin:/usr/bin";
const DESCRIPTORS: &str = "/proc/self/fd/";
/// Of a longer path, only the end is shown.
const LONGEST_SHOWN: usize = 120;
const SENTENCE_BYTES: usize = 400;
const TOO_MANY: &str = "more programs went unchecked than are listed here";

/// Hashes of the sentences that have been recorded. The last place is for [`TOO_MANY`].
static TOLD: [AtomicU64; 64] = [const { AtomicU64::new(0) }; _];

/// How a call names the program that it starts.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Path(&'a CStr),
    /// Looked for in `PATH`, unless it has a slash.
    Name(&'a CStr),
    /// A path from an open folder, or with an empty path, the open file itself.
    At(i32, &'a CStr),
}

/// To be called before a program starts.
#[inline(never)]
pub fn expect(program: Target) {
    let mut path = PathBuffer::new();
    if config::options().no_follow || config::output_folder().is_none() || locate(program, &mut path).is_none() {
        return;
    }
    let mut sentence = Cursor::new([0; SENTENCE_BYTES]);
    write_path(&mut sentence, path.get());
    if let Some(reason) = config::get().inheritance.obstacle() {
        write!(sentence, " was not checked: {reason}").ok();
    } else if let Some(obstacle) = obstacles::find(&mut path) {
        write!(sentence, " was not checked: {}", if obstacle.is_in_interpreter { "its interpreter " } else { "it" })
            .ok();
        if obstacle.is_in_interpreter {
            write_path(&mut sentence, path.get());
        }
        write!(sentence, " {}", obstacle.predicate).ok();
    } else {
        return;
    }
    // Programs try paths that may lead nowhere.
    if locate(program, &mut path).is_some() && obstacles::is_executable(path.get()) {
        let written = &sentence.get_ref()[..sentence.position() as usize];
        tell(written.utf8_chunks().next().map_or("", |text| text.valid()));
    }
}

/// Makes an `exec`, which returns only if it fails. The image ends there, and leaves no file longer than its content.
pub fn replacing_image<R>(exec: impl FnOnce() -> R) -> R {
    let has_own_trace = trace::current().is_some() && !process::is_borrowing_memory();
    if has_own_trace {
        super::requests::stop_listening(cutrace_format::mailbox::Listener::Leaving);
        trace::note_exec();
        trace::shrink();
    }
    let failure = crate::thread::summons::passing_signal_on(exec);
    if has_own_trace {
        trace::regrow();
        super::requests::listen();
    }
    failure
}

fn locate(program: Target, path: &mut PathBuffer) -> Option<()> {
    match program {
        Target::Name(name) if !name.to_bytes().contains(&b'/') => {
            for folder in identity::getenv("PATH").unwrap_or(DEFAULT_PATH).split(|byte| *byte == b':') {
                path.set(&[if folder.is_empty() { b"." } else { folder }, b"/", name.to_bytes()])?;
                if obstacles::is_executable(path.get()) {
                    return Some(());
                }
            }
            None
        }
        Target::At(descriptor, rest) if descriptor != libc::AT_FDCWD && !rest.to_bytes().starts_with(b"/") => {
            let mut link = Cursor::new([0; 32]);
            write!(link, "{DESCRIPTORS}{descriptor}{}", if rest.is_empty() { "" } else { "/" }).ok()?;
            path.set(&[&link.get_ref()[..link.position() as usize], rest.to_bytes()])
        }
        Target::Path(given) | Target::Name(given) | Target::At(_, given) => path.set(&[given.to_bytes()]),
    }
}

#[inline(never)]
fn write_path(sentence: &mut impl Write, path: &CStr) {
    let (mut shown, mut target) = (path.to_bytes(), [0; 256]);
    if let Some(rest) = shown.strip_prefix(DESCRIPTORS.as_bytes()) {
        let in_folder = rest.iter().position(|byte| *byte == b'/').map(|slash| &rest[slash + 1..]);
        shown = in_folder.or_else(|| file::read_link_into(path, &mut target).ok()).unwrap_or(shown);
    }
    if let Some(excess @ 1..) = shown.len().checked_sub(LONGEST_SHOWN) {
        sentence.write_all(b"...").ok();
        shown = &shown[excess..];
    }
    for text in shown.utf8_chunks() {
        for letter in text.valid().chars().chain(text.invalid().first().map(|_| '?')) {
            write!(sentence, "{}", if letter.is_control() { '?' } else { letter }).ok();
        }
    }
}

#[inline(never)]
fn tell(sentence: &str) {
    // A forked child has no trace until it needs one.
    if !process::is_borrowing_memory() {
        super::ensure_traced();
    }
    let Some(sentence) = if_new(sentence) else { return };
    let mut buffer = [0; SENTENCE_BYTES + 32];
    let framed = extension::caveat_in(&mut buffer, sentence);
    if framed.and_then(|framed| records::append_framed(ChunkKind::Essentials, framed)).is_none() {
        let mut line = Cursor::new(&mut buffer[..]);
        writeln!(line, "cutrace: warning: {sentence}").ok();
        let length = line.position() as usize;
        stderr::print(str::from_utf8(&buffer[..length]).unwrap_or_default());
    }
}

/// What is left to say: nothing if this process or its parent has said it, and [`TOO_MANY`] after dozens.
fn if_new(sentence: &str) -> Option<&str> {
    let hash = sentence.bytes().fold(0, |hash, byte| mix(hash, byte.into()));
    let (last, others) = TOLD.split_last()?;
    for place in others {
        match place.compare_exchange(0, hash, Relaxed, Relaxed) {
            Ok(_) => return Some(sentence),
            Err(told) if told == hash => return None,
            Err(_) => {}
        }
    }
    (last.swap(1, Relaxed) == 0).then_some(TOO_MANY)
}
