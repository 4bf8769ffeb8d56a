//! Chooses the folder for a run's traces.

#![forbid(unsafe_code)]

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::cli::output;

const PRIVATE: u32 = 0o700;
/// With less than this free, not even the findings are sure to fit.
const LEAST_FREE_BYTES: u64 = 256 << 10;

/// The folder that was asked for, or a new one here. If that cannot be written, a temporary one, with a warning.
/// If none can, the error is the folder that was wanted.
pub fn choose(asked: Option<&Path>, program: &Path) -> Result<PathBuf, PathBuf> {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let plain = |letter: char| if letter.is_ascii_alphanumeric() || "+-_.".contains(letter) { letter } else { '_' };
    let name = format!("cutrace.{}.{}", name.chars().take(64).map(plain).collect::<String>(), std::process::id());
    let created = match asked {
        Some(folder) => DirBuilder::new().recursive(true).mode(PRIVATE).create(folder).map(|()| folder.into()),
        None => std::env::current_dir().and_then(|here| create_new(&here, &name)),
    };
    created.and_then(usable).or_else(|problem| {
        let elsewhere = [std::env::temp_dir(), "/tmp".into(), "/dev/shm".into()];
        let wanted = asked.map_or("the working directory".into(), |folder| folder.display().to_string());
        let folder = elsewhere.into_iter().find_map(|parent| create_new(&usable(parent).ok()?, &name).ok());
        let folder = folder
            .ok_or_else(|| asked.map_or_else(|| std::env::current_dir().unwrap_or_default().join(&name), Into::into))?;
        output::warn(format!("cannot write traces to {wanted}: {problem}; they go to {} instead", folder.display()));
        Ok(folder)
    })
}

/// Never reuses what is there under that name, which may be somebody else's or a symlink.
fn create_new(parent: &Path, name: &str) -> io::Result<PathBuf> {
    let parent = std::path::absolute(parent)?;
    match DirBuilder::new().mode(PRIVATE).create(parent.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            let permissions = Permissions::from_mode(PRIVATE);
            Ok(tempfile::Builder::new().prefix(&format!("{name}.")).permissions(permissions).tempdir_in(parent)?.keep())
        }
        created => created.map(|()| parent.join(name)),
    }
}

fn usable(folder: PathBuf) -> io::Result<PathBuf> {
    rustix::fs::access(&folder, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK)?;
    let disk = rustix::fs::statvfs(&folder)?;
    let free = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
    // Some file systems give no size at all.
    if disk.f_blocks > 0 && free.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES {
        return Err(io::ErrorKind::StorageFull.into());
    }
    Ok(folder)
}

/// Notices that a folder has gone from its path.
pub struct Watch {
    path: PathBuf,
    /// While this is open, no new folder gets its inode.
    original: Option<File>,
}

impl Watch {
    pub fn new(path: &Path) -> Self {
        let original = if path.is_dir() { File::open(path).ok() } else { None };
        Self { path: path.into(), original }
    }

    pub fn was_removed(&self) -> bool {
        let identity = |folder: Metadata| (folder.dev(), folder.ino());
        let Some(original) = &self.original else { return false };
        original.metadata().map(identity).ok() != self.path.metadata().map(identity).ok()
    }
}
