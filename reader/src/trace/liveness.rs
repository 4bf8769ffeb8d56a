//! Whether a process image still writes a trace. Replacing a file too early loses every later finding.
//!
//! The writer locks its file and closes it. A lock that is held proves that it runs, and a missing one proves
//! nothing: overlayfs drops it at the close, and other file systems have none. The proof of an end is that no
//! process with the writer's pid has the file mapped, which also holds for an exec, a zombie and a reused pid.

#![forbid(unsafe_code)]

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cutrace_format::header::{HEADER_BYTES, Header, PidNamespace};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

/// What a live trace's file says of the process image that writes it.
pub(crate) struct Author {
    pid: u32,
    namespace: Option<PidNamespace>,
    file_name: Vec<u8>,
    inode: u64,
}

impl Author {
    pub fn of(path: &Path, file: &File, header: &[u8; HEADER_BYTES]) -> io::Result<Self> {
        Ok(Self {
            pid: Header::parse(header).map_or(0, |header| header.pid),
            namespace: PidNamespace::parse(header),
            file_name: path.file_name().unwrap_or_default().as_bytes().into(),
            inode: file.metadata()?.ino(),
        })
    }

    /// Either will do: a stacked file system may show another inode, and a hard link has another name.
    fn is_named_by(&self, line_of_maps: &[u8]) -> bool {
        let inode = line_of_maps.split(|byte| *byte == b' ').nth(4).unwrap_or_default();
        let path = line_of_maps.strip_suffix(b" (deleted)").unwrap_or(line_of_maps);
        path.ends_with(&self.file_name) || str::from_utf8(inode).is_ok_and(|inode| inode.parse() == Ok(self.inode))
    }

    /// Whether the process with this folder in /proc has the trace mapped, or does not let us see.
    fn may_be(&self, process: &Path) -> bool {
        let shows_trace = |task: &Path| match std::fs::read(task.join("maps")) {
            Ok(maps) if maps.is_empty() => None,
            Ok(maps) => Some(maps.split(|byte| *byte == b'\n').any(|line| self.is_named_by(line))),
            Err(error) if is_gone(&error) => None,
            Err(_) => Some(true),
        };
        if let Some(answer) = shows_trace(process) {
            return answer;
        }
        // A main thread that has left shows no mappings, although other threads may run on.
        let tasks: Vec<_> = match process.join("task").read_dir() {
            Ok(tasks) => tasks.flatten().map(|task| task.path()).collect(),
            Err(error) => return !is_gone(&error),
        };
        tasks.iter().find_map(|task| shows_trace(task)).unwrap_or(tasks.len() > 1)
    }
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}

/// True proves that the trace is live. False proves nothing.
pub(crate) fn is_locked(file: &File) -> bool {
    let attempt = flock(file, FlockOperation::NonBlockingLockExclusive);
    if attempt.is_ok() {
        flock(file, FlockOperation::Unlock).ok();
    }
    attempt == Err(Errno::WOULDBLOCK)
}

/// What looking for an [`Author`] has shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sighting {
    /// A process has the trace mapped, or may have.
    Running,
    /// It is not among the processes that can be seen from here, which include all our descendants.
    Absent,
    /// There is no /proc to look in.
    Unknown,
}

/// This machine's processes. One of these answers only for traces that existed when it was made.
pub(crate) struct Processes {
    namespace: Option<PidNamespace>,
    /// Whether /proc goes by the same pids as we do. It may belong to an outer namespace.
    is_own_view: bool,
    /// By the pid that each has in its own namespace.
    by_inner_pid: OnceCell<Option<HashMap<u32, Vec<Listed>>>>,
}

struct Listed {
    folder: PathBuf,
    /// Whether its namespace lies inside the one that /proc belongs to.
    is_nested: bool,
}

impl Processes {
    pub fn now() -> Self {
        let link = rustix::fs::readlink(PidNamespace::LINK, Vec::new()).ok();
        let own_folder = std::fs::read_link("/proc/self").unwrap_or_default();
        Self {
            namespace: link.and_then(|link| PidNamespace::from_link(link.as_bytes())),
            is_own_view: own_folder == Path::new(&std::process::id().to_string()),
            by_inner_pid: OnceCell::new(),
        }
    }

    pub fn shares_namespace_with(&self, author: &Author) -> bool {
        self.namespace.is_some() && self.namespace == author.namespace
    }

    /// A quick proof of the usual end, which needs no list of mappings.
    pub fn has_no_pid_of(&self, author: &Author) -> bool {
        let pid = author.pid.try_into().ok().and_then(Pid::from_raw);
        self.shares_namespace_with(author) && pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
    }

    pub fn look_for(&self, author: &Author) -> Sighting {
        let is_running = if self.has_no_pid_of(author) {
            false
        } else if self.is_own_view && self.shares_namespace_with(author) {
            let process = Path::new("/proc").join(author.pid.to_string());
            // With `hidepid`, a process that exists may have no folder.
            author.may_be(&process) || !process.exists() && !self.has_no_pid_of(author)
        } else {
            let Some(all) = self.by_inner_pid.get_or_init(list_by_inner_pid) else { return Sighting::Unknown };
            // A container's pid 1 is not the machine's, whose mappings we may not be allowed to see.
            let is_nested = match (author.namespace, self.namespace) {
                (Some(its), Some(ours)) if self.is_own_view => its != ours,
                (Some(its), Some(ours)) => its == ours,
                _ => false,
            };
            let mut namesakes = all.get(&author.pid).into_iter().flatten();
            namesakes.any(|process| (process.is_nested || !is_nested) && author.may_be(&process.folder))
        };
        if is_running { Sighting::Running } else { Sighting::Absent }
    }
}

impl Processes {
    /// The author's pid as we know it, if it is running. `started` is when its trace began, in microseconds.
    /// This is for sending a signal, so a process that hides its mappings must at least be old enough.
    pub fn pid_of(&self, author: &Author, started: u64) -> Option<u32> {
        let is_author = |process: &Path| {
            let is_hidden = File::open(process.join("maps")).is_err();
            author.may_be(process) && (!is_hidden || start_of(process).is_some_and(|start| start <= started))
        };
        if !self.is_own_view {
            return None;
        }
        if self.shares_namespace_with(author) {
            return Some(author.pid).filter(|pid| is_author(&Path::new("/proc").join(pid.to_string())));
        }
        let namesakes = self.by_inner_pid.get_or_init(list_by_inner_pid).as_ref()?.get(&author.pid)?;
        let is_in_namespace = |process: &Listed| {
            let link = std::fs::read_link(process.folder.join("ns/pid"));
            let namespace = link.ok().and_then(|link| PidNamespace::from_link(link.as_os_str().as_bytes()));
            namespace.is_some() && (author.namespace.is_none() || namespace == author.namespace)
        };
        let process = namesakes.iter().find(|process| is_in_namespace(process) && is_author(&process.folder))?;
        process.folder.file_name()?.to_str()?.parse().ok()
    }
}

/// When a process started, in microseconds since 1970. It may be up to a second early.
fn start_of(process: &Path) -> Option<u64> {
    const START_FIELD: usize = 19;
    const MICROS_PER_TICK: u64 = 10_000;
    let (system, own) = (std::fs::read_to_string("/proc/stat").ok()?, std::fs::read(process.join("stat")).ok()?);
    let boot: u64 = system.lines().find_map(|line| line.strip_prefix("btime "))?.parse().ok()?;
    let after_name = String::from_utf8_lossy(own.rsplit(|byte| *byte == b')').next()?).into_owned();
    let ticks: u64 = after_name.split_whitespace().nth(START_FIELD)?.parse().ok()?;
    Some(boot * 1_000_000 + ticks * MICROS_PER_TICK)
}

fn list_by_inner_pid() -> Option<HashMap<u32, Vec<Listed>>> {
    let mut processes = HashMap::<_, Vec<_>>::new();
    for entry in Path::new("/proc").read_dir().ok()? {
        let entry = entry.ok()?;
        let Ok(outer_pid) = entry.file_name().to_string_lossy().parse() else { continue };
        let status = match std::fs::read(entry.path().join("status")) {
            Ok(status) => status,
            Err(error) if is_gone(&error) || error.kind() == io::ErrorKind::PermissionDenied => continue,
            Err(_) => return None,
        };
        let pids = pids_in(&String::from_utf8_lossy(&status));
        // A kernel that lists no pids leaves the question open.
        let listed = Listed { folder: entry.path(), is_nested: pids.len() != 1 };
        processes.entry(pids.last().copied().unwrap_or(outer_pid)).or_default().push(listed);
    }
    // An empty /proc is only a mount point.
    (!processes.is_empty()).then_some(processes)
}

/// A process's pids, from /proc's namespace to its own.
fn pids_in(status: &str) -> Vec<u32> {
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
    pids.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_is_known_by_its_name_or_its_inode() {
        let author = Author { pid: 1, namespace: None, file_name: b"a.cutrace".into(), inode: 77 };
        assert!(author.is_named_by(b"1000-2000 rw-s 00000000 fe:00 5     /t/a.cutrace (deleted)"));
        assert!(author.is_named_by(b"1000-2000 rw-s 00000000 fe:00 77    /t/link"));
        assert!(!author.is_named_by(b"1000-2000 rw-s 00000000 fe:00 770   /t/b.cutrace"));
    }

    #[test]
    fn the_inner_pid_comes_last() {
        assert_eq!(pids_in("Name:\tapp\nNSpid:\t4100\t17\t2\n"), [4100, 17, 2]);
    }
}
