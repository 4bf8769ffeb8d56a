//! Has a running process check its heap; see [`cutrace_format::mailbox`].

mod forks;
mod threads;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant, SystemTime};

use cutrace_format::header::{HEADER_BYTES, Header};
use cutrace_format::mailbox::{Content, Listener, MAILBOX_BYTES, MAILBOX_OFFSET, Progress, WITH_LEAKS};

use crate::trace::{Author, Processes, Trace};
pub use forks::children_without_trace;
use threads::Threads;

const NAP: Duration = Duration::from_micros(500);
/// How long a thread gets to take the signal, and a process to offer a thread.
const PATIENCE: Duration = Duration::from_secs(10);
/// Another command's request is abandoned if nothing has happened for this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(2);
/// How long a process gets to start listening, or to come back from an exec that fails.
const GRACE: Duration = Duration::from_millis(500);

/// A check that the process has carried out.
pub struct Checked {
    /// The process, as this pid namespace knows it.
    pub pid: u32,
    /// The longest time for which a thread was kept from its work.
    pub pause: Duration,
    /// What went unchecked, as the end of a sentence.
    pub shortfall: Option<&'static str>,
}

/// Why a process was not checked.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it is not running here")]
    Ended,
    #[error("only its owner may check it")]
    NotOwner,
    #[error("it is stopped; let it continue first")]
    Stopped,
    #[error("its seccomp filter would not let it return from a signal handler")]
    Sandboxed,
    #[error("its library is too old to be checked on request")]
    OldLibrary,
    #[error("it ignores or blocks the signal that a check needs, number 33")]
    NoSignal,
    #[error("it did not answer; it may be in a debugger, or in an uninterruptible wait")]
    Silent,
    #[error("{0}")]
    Io(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied => Self::NotOwner,
            // `cutrace run` has packed the trace, or removed it.
            io::ErrorKind::NotFound => Self::Ended,
            _ => Self::Io(error),
        }
    }
}

struct Mailbox {
    file: File,
    request: u32,
}

impl Mailbox {
    fn read(&self) -> io::Result<Content> {
        let read = || {
            let mut bytes = [0; MAILBOX_BYTES];
            self.file.read_exact_at(&mut bytes, MAILBOX_OFFSET as u64).map(|()| bytes)
        };
        // The words are not read at one moment.
        let mut bytes = read()?;
        loop {
            let again = read()?;
            if std::mem::replace(&mut bytes, again) == again {
                return Ok(Content::parse(&bytes));
            }
        }
    }

    fn post(&self, request: u32) -> io::Result<()> {
        self.file.write_all_at(&request.to_le_bytes(), MAILBOX_OFFSET as u64)
    }

    fn withdraw(&self) -> io::Result<()> {
        if self.read()?.request == self.request { self.post(0) } else { Ok(()) }
    }
}

/// Returns once the findings are in the trace's file. `trace` itself does not get them.
pub fn check(trace: &Trace, with_leaks: bool) -> Result<Checked, Refusal> {
    let mut header = [0; HEADER_BYTES];
    let file = File::open(trace.path())?;
    file.read_exact_at(&mut header, 0)?;
    if Header::parse(&header).is_ok_and(|header| header.is_packed()) {
        return Err(Refusal::Ended);
    }
    let author = Author::of(trace.path(), &file, &header)?;
    let pid = Processes::now().pid_of(&author, trace.process().started).ok_or(Refusal::Ended)?;

    let nanoseconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
    let serial = (nanoseconds ^ std::process::id().rotate_left(16)) | 1 << 30;
    let request = serial & !WITH_LEAKS | if with_leaks { WITH_LEAKS } else { 0 };
    let mailbox = Mailbox { file: File::options().read(true).write(true).open(trace.path())?, request };
    let checked = converse(&mailbox, pid);
    mailbox.withdraw()?;
    checked
}

fn converse(mailbox: &Mailbox, pid: u32) -> Result<Checked, Refusal> {
    let mut threads = Threads::of(pid);
    let (mut seen, mut quiet_since) = (mailbox.read()?, Instant::now());
    // The count of steps when a signal was sent that has yet to be answered.
    let mut awaited = None;
    loop {
        let now = mailbox.read()?;
        let is_working = now.progress == Some(Progress::Working);
        if now.steps != seen.steps || is_working {
            quiet_since = Instant::now();
        }
        seen = now;
        if now.answered == mailbox.request
            && let Some(checked) = conclusion(&now, pid)
        {
            return Ok(checked);
        }
        if !threads.is_alive() {
            return Err(Refusal::Ended);
        }

        if !matches!(now.listener, Listener::Ready | Listener::AwaitingContact) {
            // The process waits for this before it execs.
            mailbox.withdraw()?;
            match now.listener {
                Listener::Sandboxed => return Err(Refusal::Sandboxed),
                _ if quiet_since.elapsed() < GRACE => {}
                Listener::Absent => return Err(Refusal::OldLibrary),
                _ => return Err(Refusal::Ended),
            }
        } else if now.request != mailbox.request {
            if now.request == 0 || quiet_since.elapsed() > ABANDONED_AFTER {
                // The listener is looked at again before any signal goes out.
                mailbox.post(mailbox.request)?;
                (awaited, quiet_since) = (None, Instant::now());
                continue;
            }
        } else if !is_working && (awaited != Some(now.steps) || threads.has_lost_signal(quiet_since.elapsed())) {
            match threads.signal_one(now.listener == Listener::AwaitingContact)? {
                true => awaited = Some(now.steps),
                false if quiet_since.elapsed() > PATIENCE => return Err(Refusal::NoSignal),
                false => {}
            }
        } else if quiet_since.elapsed() > PATIENCE {
            return Err(Refusal::Silent);
        }
        std::thread::sleep(NAP);
    }
}

fn conclusion(content: &Content, pid: u32) -> Option<Checked> {
    let shortfall = match content.progress {
        Some(Progress::Again | Progress::Working) => return None,
        Some(Progress::Done) => None,
        Some(Progress::HeapLocked) => Some("a thread kept its heap locked"),
        Some(Progress::MemoryUnreadable) => Some("there was no leak search, since it cannot read its memory in /proc"),
        Some(Progress::ThreadUnpaused) => Some("there was no leak search, since one of its threads would not pause"),
        _ => Some("its library is newer than this cutrace, and gave an unknown answer"),
    };
    Some(Checked { pid, pause: Duration::from_micros(content.pause_micros.into()), shortfall })
}
