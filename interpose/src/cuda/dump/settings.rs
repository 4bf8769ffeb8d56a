//! Asks the driver for small dumps, unless somebody else has a use for a fault.

#![forbid(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::calls::{DumpSetting, dump_setting, set_dump_setting};
use crate::cuda::{profiler, state};
use crate::env::identity;
use crate::sys::file::File;
use crate::{sys, trace};

/// Every `CU_COREDUMP_SKIP_` flag: no memory, and no abort.
const SMALLEST: u32 = 63;
const LONGEST_PATH: usize = 1023;
/// The variables of a user's own dumps, of cuda-gdb's waiting, and of compute-sanitizer.
const OTHERS_VARIABLES: [&[u8]; 3] = [b"COREDUMP", b"WAITS_ON_EXCEPTION", b"NV_SANITIZER"];
const SETTINGS: [DumpSetting; 3] = [DumpSetting::File, DumpSetting::Flags, DumpSetting::OnException];

struct DumpRequest {
    path: Vec<u8>,
    /// What the settings were before.
    former: Vec<Vec<u8>>,
}

static REQUEST: OnceLock<Option<DumpRequest>> = OnceLock::new();
static IS_WITHDRAWN: AtomicBool = AtomicBool::new(false);

/// Where a dump of ours would be.
#[inline]
pub fn path() -> Option<&'static [u8]> {
    let request = REQUEST.get()?.as_ref()?;
    (!IS_WITHDRAWN.load(Relaxed) && !state::is_abandoned()).then_some(&request.path)
}

/// After `cuInit`. Before it the driver crashes, and a context that exists is not affected.
pub fn request() {
    REQUEST.get_or_init(|| {
        let path = [&trace::current()?.path[..], b".gpu-dump"].concat();
        // The driver expands `%p` and the like, and a file past the limit would raise a signal.
        let is_writable =
            path.len() <= LONGEST_PATH && !path.contains(&b'%') && sys::limit(libc::RLIMIT_FSIZE).is_none();
        if !is_writable || IS_WITHDRAWN.load(Relaxed) || is_left_to_others() {
            return None;
        }
        let former = SETTINGS.into_iter().map(dump_setting).collect::<Result<Vec<_>, _>>().ok()?;
        let wanted = [[&path[..], b"\0"].concat(), SMALLEST.to_ne_bytes().into(), vec![1]];
        if SETTINGS.into_iter().zip(wanted).any(|(setting, value)| set_dump_setting(setting, value).is_err()) {
            restore(&former);
            return None;
        }
        Some(DumpRequest { path, former })
    });
}

/// Before the program changes a setting itself.
pub fn withdraw() {
    if !IS_WITHDRAWN.swap(true, Relaxed)
        && let Some(Some(request)) = REQUEST.get()
    {
        restore(&request.former);
    }
}

fn restore(former: &[Vec<u8>]) {
    for (setting, value) in SETTINGS.into_iter().zip(former).rev() {
        let _ = set_dump_setting(setting, value.clone());
    }
}

fn is_left_to_others() -> bool {
    let is_setting = |entry: &[u8]| {
        let name = entry.split(|byte| *byte == b'=').next().unwrap_or_default();
        let is_nvidias = name.starts_with(b"CUDA_") || name.starts_with(b"NV_");
        is_nvidias && OTHERS_VARIABLES.iter().any(|part| name.windows(part.len()).any(|window| window == *part))
    };
    profiler::is_injected() || identity::environment().any(|entry| is_setting(entry.to_bytes())) || is_debugged()
}

fn is_debugged() -> bool {
    let status = File::open(b"/proc/self/status", libc::O_RDONLY).and_then(|file| file.read_all()).unwrap_or_default();
    let mut tracers = status.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"TracerPid:"));
    tracers.any(|tracer| tracer.trim_ascii() != b"0")
}
