//! Why a program could not be started, or did not load the library.

#![forbid(unsafe_code)]

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object::elf::{FileHeader32, FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind};

use crate::cli::lib_path;

/// The program headers lie within this much of a file's start.
const START_BYTES: u64 = 64 << 10;
/// The kernel follows no longer chain of `#!` lines.
const MOST_INTERPRETERS: usize = 5;

/// The file that `exec` chooses.
fn locate(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return program.is_file().then(|| program.into());
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

pub fn start_failure(program: &Path, error: &io::Error) -> anyhow::Error {
    let name = program.display();
    let advice = match (error.kind(), locate(program)) {
        (io::ErrorKind::NotFound, Some(_)) => "its interpreter or dynamic loader is missing".into(),
        (io::ErrorKind::NotFound, None) if program.is_file() => format!("it is not on PATH; write ./{name}"),
        (io::ErrorKind::NotFound, None) => "no such program was found; check its name and PATH".into(),
        (_, None) if program.is_dir() => "it is a folder".into(),
        (io::ErrorKind::PermissionDenied, Some(_)) => format!("{error}; try chmod +x"),
        _ => error.to_string(),
    };
    anyhow::anyhow!("cannot run {name}: {advice}")
}

/// What in the program's file, or its interpreter's, keeps the dynamic loader from preloading anything.
pub fn preload_obstacle(program: &Path) -> Option<String> {
    let (mut path, mut subject) = (locate(program)?, "it".to_string());
    for _ in 0..MOST_INTERPRETERS {
        let Some(interpreter) = interpreter_of(&path) else { break };
        subject = format!("its interpreter {}", interpreter.display());
        path = interpreter;
    }
    Some(format!("{subject} {}", obstacle_in(&path)?))
}

fn start_of(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    std::fs::File::open(path).ok()?.take(START_BYTES).read_to_end(&mut start).ok()?;
    Some(start)
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let start = start_of(script)?;
    let line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let word = line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty())?;
    Some(cutrace_reader::text::path(word).to_path_buf()).filter(|path| path.is_file())
}

fn obstacle_in(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok()?;
    let changes_user = metadata.mode() & libc::S_ISUID != 0 && metadata.uid() != rustix::process::getuid().as_raw();
    let changes_group = metadata.mode() & libc::S_ISGID != 0 && metadata.gid() != rustix::process::getgid().as_raw();
    let has_capabilities = rustix::fs::getxattr(path, "security.capability", &mut [0u8; 64]).is_ok();
    if changes_user || changes_group || has_capabilities {
        return Some("is setuid, setgid or has capabilities, so it ignores LD_PRELOAD; run a plain copy of it".into());
    }
    let start = start_of(path)?;
    let is_32_bit = FileKind::parse(&start[..]).ok()? == FileKind::Elf32;
    let is_dynamic =
        if is_32_bit { is_dynamic::<FileHeader32<_>>(&start) } else { is_dynamic::<FileHeader64<_>>(&start) };
    if !is_dynamic? {
        return Some("is statically linked, so nothing can be preloaded; use a dynamically linked build".into());
    }
    lib_path::obstacle_to_32_bits().filter(|_| is_32_bit).map(|obstacle| format!("is a 32-bit program, and {obstacle}"))
}

fn is_dynamic<Header: FileHeader<Endian = Endianness>>(start: &[u8]) -> Option<bool> {
    let header = Header::parse(start).ok()?;
    let endian = header.endian().ok()?;
    Some(header.program_headers(endian, start).ok()?.iter().any(|each| each.p_type(endian) == PT_INTERP))
}
