//! `cutrace lib-path`: unpacks the libraries that the command carries.
//!
//! The loader replaces `${PLATFORM}` in a preloaded path, so one path serves programs of both word sizes:
//!
//! ```text
//! libcutrace.so           the 64-bit library, which is also what a shell makes of that path
//! x86_64/libcutrace.so    a link to it; `haswell` and `xeon_phi` lead to this folder
//! ${PLATFORM}             so does this, for whatever takes the path as it is
//! i686/libcutrace.so      the 32-bit library; `i586` leads to this folder
//! ```

use std::ffi::CStr;
use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rustix::fs::StatVfsMountFlags;

pub const FILE_NAME: &str = "libcutrace.so";
static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcutrace.so"));
/// Empty in a build without the 32-bit target.
static LIBRARY_32: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcutrace-i386.so"));

const NOT_BUILT: &str = "this cutrace was built without its 32-bit library; install gcc-multilib, run \
    `rustup target add i686-unknown-linux-gnu`, and build it again";

const ANY_PLATFORM: &str = "${PLATFORM}";
const PLATFORM_64: &str = "x86_64";
const PLATFORM_32: &str = "i686";
/// Each link, and where it leads.
const LINKS: [(&str, &str); 5] = [
    ("x86_64/libcutrace.so", "../libcutrace.so"),
    ("haswell", PLATFORM_64),
    ("xeon_phi", PLATFORM_64),
    (ANY_PLATFORM, PLATFORM_64),
    ("i586", PLATFORM_32),
];

/// Print the absolute path of libcutrace.so, for LD_PRELOAD
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  LD_PRELOAD=$(cutrace lib-path) CUTRACE_OUTPUT=traces ./app && cutrace report traces"
)]
pub struct Arguments {
    /// Print the file for programs of this word size, instead of one path that serves both
    #[arg(long, value_parser = ["32", "64"])]
    bits: Option<String>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let path = match arguments.bits.as_deref() {
        None => unpack()?,
        Some("64") => unpack_anywhere()?.join(FILE_NAME),
        Some(_) if LIBRARY_32.is_empty() => anyhow::bail!(NOT_BUILT),
        Some(_) => unpack_anywhere()?.join(PLATFORM_32).join(FILE_NAME),
    };
    super::output::write(None, |out| out.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat()))?;
    Ok(ExitCode::SUCCESS)
}

/// Why 32-bit programs cannot be traced, if that is so.
pub fn obstacle_to_32_bits() -> Option<&'static str> {
    // SAFETY: the value is null, or a string that the kernel has put on the main thread's stack.
    let platform = unsafe {
        (libc::getauxval(libc::AT_PLATFORM) as *const libc::c_char).as_ref().map(|name| CStr::from_ptr(name))
    };
    if LIBRARY_32.is_empty() {
        Some(NOT_BUILT)
    } else if platform.map(CStr::to_bytes) != Some(PLATFORM_64.as_bytes()) {
        // Some sandboxes and emulators give no name or a wrong one, and no program would find its library.
        Some("this kernel does not name its platform; preload the path from `cutrace lib-path --bits 32`")
    } else {
        None
    }
}

/// What to put into `LD_PRELOAD`.
pub fn unpack() -> anyhow::Result<PathBuf> {
    let folder = unpack_anywhere()?;
    Ok(if obstacle_to_32_bits().is_none() { folder.join(ANY_PLATFORM) } else { folder }.join(FILE_NAME))
}

/// Returns the libraries' folder, in the first place that will do.
fn unpack_anywhere() -> anyhow::Result<PathBuf> {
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
    install(&folder, LIBRARY)?;
    if !LIBRARY_32.is_empty() {
        for platform in [PLATFORM_64, PLATFORM_32] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder.join(platform))?;
        }
        install(&folder.join(PLATFORM_32), LIBRARY_32)?;
        for (link, target) in LINKS {
            match std::os::unix::fs::symlink(target, folder.join(link)) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
    }
    Ok(folder)
}

fn install(folder: &Path, library: &[u8]) -> io::Result<()> {
    let path = folder.join(FILE_NAME);
    if !std::fs::read(&path).is_ok_and(|present| present == library) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(library)?;
        file.persist(&path)?;
    }
    Ok(())
}
