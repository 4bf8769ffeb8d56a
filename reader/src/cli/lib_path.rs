//! `cutrace lib-path`: unpacks the library that the command carries.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rustix::fs::StatVfsMountFlags;

pub const FILE_NAME: &str = "libcutrace.so";
static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcutrace.so"));

/// Print the absolute path of libcutrace.so, for LD_PRELOAD
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  LD_PRELOAD=$(cutrace lib-path) CUTRACE_OUTPUT=traces ./app && cutrace report traces"
)]
pub struct Arguments {}

pub fn run(_: Arguments) -> anyhow::Result<ExitCode> {
    let path = unpack()?;
    super::output::write(None, |out| out.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat()))?;
    Ok(ExitCode::SUCCESS)
}

/// The library's path in the first folder that will do.
pub fn unpack() -> anyhow::Result<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = [variable("XDG_CACHE_HOME"), variable("HOME").map(|home| home.join(".cache"))];
    let shared = variable("TMPDIR").into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    let own_name = format!("cutrace-{}", rustix::process::geteuid().as_raw());
    let folders =
        caches.into_iter().flatten().map(|cache| cache.join("cutrace")).chain(shared.map(|each| each.join(&own_name)));
    let mut problems = Vec::new();
    for folder in folders {
        match unpack_under(&folder) {
            Ok(path) => return Ok(path),
            Err(problem) => problems.push(format!("{}: {problem}", folder.display())),
        }
    }
    anyhow::bail!("cannot unpack {FILE_NAME} ({}); set XDG_CACHE_HOME to a folder of your own", problems.join("; "))
}

fn unpack_under(root: &Path) -> io::Result<PathBuf> {
    if root.as_os_str().as_bytes().iter().any(|byte| byte.is_ascii_whitespace() || b":$".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD cannot hold a space, a colon or a dollar sign"));
    }
    let folder = root.join(env!("CUTRACE_LIBRARY_HASH"));
    for each in [root, &folder] {
        DirBuilder::new().recursive(true).mode(0o700).create(each)?;
        // Whoever can replace the library can run code in every traced program.
        let metadata = each.symlink_metadata()?;
        if !metadata.is_dir() || metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return Err(io::Error::other("it is not a private folder"));
        }
    }
    if rustix::fs::statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let path = folder.join(FILE_NAME);
    if !std::fs::read(&path).is_ok_and(|present| present == LIBRARY) {
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(LIBRARY)?;
        file.persist(&path)?;
    }
    Ok(path)
}
