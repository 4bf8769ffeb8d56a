//! Picks a thread of another process, and sends it the signal.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cutrace_format::mailbox::{CallHint, FIRST_CONTACT, SIGNAL};

use super::Refusal;

/// A tracer such as strace stops a thread for a moment, and a debugger for longer.
const LONGEST_BRIEF_STOP: Duration = Duration::from_millis(500);
/// After this long without an answer, another thread gets a signal.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// If another handler has replaced the library's, each signal interrupts a call in vain.
const MOST_RETRIES: u32 = 2;

/// What a thread's `status` file says.
struct Status {
    state: char,
    /// gVisor shows no masks.
    blocked: Option<u64>,
    caught: Option<u64>,
}

fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

impl Status {
    fn of(thread: &Path) -> Option<Self> {
        let text = String::from_utf8_lossy(&std::fs::read(thread.join("status")).ok()?).into_owned();
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let mask = |name| u64::from_str_radix(field(name)?, 16).ok();
        Some(Self { state: field("State:")?.chars().next()?, blocked: mask("SigBlk:"), caught: mask("SigCgt:") })
    }

    /// Without a handler a signal would be fatal, or lost.
    fn signal_to_send(&self, awaits_contact: bool) -> Option<i32> {
        let is_caught = |signal| self.caught.is_some_and(|caught| caught & bit(signal) != 0);
        match self.caught {
            _ if is_caught(SIGNAL) => Some(SIGNAL),
            _ if awaits_contact => Some(FIRST_CONTACT).filter(|signal| is_caught(*signal)),
            None => Some(SIGNAL),
            Some(_) => None,
        }
    }

    fn has_ended(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }
}

pub(super) struct Threads {
    pid: u32,
    /// The one that got the latest signal.
    latest: u32,
    retries: u32,
    stopped_since: Option<Instant>,
}

impl Threads {
    pub fn of(pid: u32) -> Self {
        Self { pid, latest: 0, retries: 0, stopped_since: None }
    }

    fn folder(&self, thread: u32) -> PathBuf {
        format!("/proc/{}/task/{thread}", self.pid).into()
    }

    /// They take turns, so the list starts after the latest.
    fn running(&self) -> impl Iterator<Item = (u32, Status)> {
        let entries = std::fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        let mut ids: Vec<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        ids.sort_unstable_by_key(|id| (*id <= self.latest, *id));
        ids.into_iter().filter_map(|id| Some((id, Status::of(&self.folder(id)).filter(|status| !status.has_ended())?)))
    }

    pub fn is_alive(&self) -> bool {
        Status::of(&self.folder(self.pid)).is_some_and(|main| !main.has_ended()) || self.running().next().is_some()
    }

    /// Whether the latest signal is not worth waiting for any more, after this long.
    pub fn has_lost_signal(&mut self, waited: Duration) -> bool {
        if Status::of(&self.folder(self.latest)).is_none_or(|status| status.has_ended()) {
            return true;
        }
        let is_overdue = self.retries < MOST_RETRIES && waited > RETRY_AFTER * (self.retries + 1);
        self.retries += u32::from(is_overdue);
        is_overdue
    }

    /// Returns false if no thread can take it at present.
    pub fn signal_one(&mut self, awaits_contact: bool) -> Result<bool, Refusal> {
        let (mut chosen, mut has_stopped) = (None, false);
        for (thread, status) in self.running() {
            let Some(signal) = status.signal_to_send(awaits_contact) else { break };
            has_stopped |= matches!(status.state, 'T' | 't');
            if matches!(status.state, 'R' | 'S') && status.blocked.unwrap_or(0) & bit(signal) == 0 {
                chosen = Some((thread, signal));
                break;
            }
        }
        let Some((thread, signal)) = chosen else {
            let is_stopped =
                has_stopped && self.stopped_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_BRIEF_STOP;
            return if is_stopped { Err(Refusal::Stopped) } else { Ok(false) };
        };
        (self.latest, self.stopped_since) = (thread, None);
        // Only one who could attach a debugger may read this. The library can mostly do without.
        let call = std::fs::read_to_string(self.folder(thread).join("syscall")).unwrap_or_default();
        match queue_signal(self.pid, thread, signal, CallHint::parse(&call)) {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(false),
            sent => Ok(sent.map(|()| true)?),
        }
    }
}

fn queue_signal(pid: u32, thread: u32, signal: i32, hint: CallHint) -> io::Result<()> {
    // SAFETY: it is a C struct of numbers.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    (info.si_signo, info.si_code, info.si_errno) = (signal, libc::SI_QUEUE, hint.0 as i32);
    // SAFETY: the kernel only reads `info`.
    match unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, thread, signal, &raw const info) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
