//! Why a program could not be started, or did not load the library.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object::elf::{FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind};

/// The program headers lie within this much of a file's start.
const START_BYTES: u64 = 64 << 10;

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

/// What in the program's file keeps the dynamic loader from preloading anything, if something does.
pub fn preload_obstacle(program: &Path) -> Option<&'static str> {
    let path = locate(program)?;
    let metadata = path.metadata().ok()?;
    let changes_user = metadata.mode() & libc::S_ISUID != 0 && metadata.uid() != rustix::process::getuid().as_raw();
    let changes_group = metadata.mode() & libc::S_ISGID != 0 && metadata.gid() != rustix::process::getgid().as_raw();
    let has_capabilities = rustix::fs::getxattr(&path, "security.capability", &mut [0u8; 64]).is_ok();
    if changes_user || changes_group || has_capabilities {
        return Some("it is setuid, setgid or has capabilities, so it ignores LD_PRELOAD; run a plain copy of it");
    }
    let mut start = Vec::new();
    std::fs::File::open(&path).ok()?.take(START_BYTES).read_to_end(&mut start).ok()?;
    if FileKind::parse(&start[..]).ok()? == FileKind::Elf32 {
        return Some("it is a 32-bit program, and cutrace traces only 64-bit ones");
    }
    let header = FileHeader64::<Endianness>::parse(&start[..]).ok()?;
    let endian = header.endian().ok()?;
    let is_dynamic =
        header.program_headers(endian, &start[..]).ok()?.iter().any(|each| each.p_type(endian) == PT_INTERP);
    (!is_dynamic).then_some("it is statically linked, so nothing can be preloaded; use a dynamically linked build")
}
