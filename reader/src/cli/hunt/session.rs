//! Starts one run in a session of its own, so that all its processes can be ended before the next.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, c_int};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use crate::cli::run::signals::set_of;

const STOPPING: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// The signals that end a hunt. They wait until it asks, so that it can still say what it has found.
#[derive(Clone, Copy)]
pub struct Interruptions {
    awaited: libc::sigset_t,
    mask_before: libc::sigset_t,
}

/// As under `nohup`.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid action, and without a new one the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

impl Interruptions {
    /// Call this before any thread starts.
    pub fn hold() -> Self {
        let awaited = set_of(STOPPING.into_iter().filter(|signal| !is_ignored(*signal)).chain([SIGCHLD]));
        let mut mask_before = set_of([]);
        // SAFETY: both sets are valid, and the default action runs no code. Were SIGCHLD ignored, the program's
        // status would be lost.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &awaited, &mut mask_before);
            libc::signal(SIGCHLD, libc::SIG_DFL);
        }
        Self { awaited, mask_before }
    }

    /// Waits less than a second for a child to end or for an interruption, and returns the latter's signal.
    pub fn wait(&self, patience: Duration) -> Option<c_int> {
        let spell = libc::timespec { tv_sec: 0, tv_nsec: patience.subsec_nanos().into() };
        // SAFETY: the set and the time are valid, and the details are not asked for.
        let signal = unsafe { libc::sigtimedwait(&self.awaited, std::ptr::null_mut(), &spell) };
        STOPPING.contains(&signal).then_some(signal)
    }

    /// Lets this thread die of them again.
    pub fn release(&self) {
        // SAFETY: the set is valid.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask_before, std::ptr::null_mut()) };
    }
}

/// Dropping it kills whatever is left of the run.
pub struct Session(Child);

impl Session {
    /// Where the kernel allows it, each run gets the same addresses, since they reach the output of many programs.
    pub fn start(mut command: Command, interruptions: Interruptions) -> io::Result<Self> {
        const QUERY: libc::c_ulong = 0xffff_ffff;
        // SAFETY: these are plain system calls, which are async-signal-safe.
        unsafe {
            command.pre_exec(move || {
                libc::personality((libc::personality(QUERY) | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong);
                interruptions.release();
                process::set_parent_process_death_signal(Some(Signal::KILL)).ok();
                Ok(process::setsid().map(drop)?)
            });
        }
        command.spawn().map(Self)
    }

    /// The child is not reaped, so the group's id cannot become another's.
    pub fn has_ended(&self) -> io::Result<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(process::waitid(WaitId::Pid(Pid::from_child(&self.0)), options)?.is_some())
    }

    pub fn end(mut self) -> io::Result<ExitStatus> {
        self.kill();
        let status = self.0.wait();
        std::mem::forget(self);
        status
    }

    fn kill(&self) {
        process::kill_process_group(Pid::from_child(&self.0), Signal::KILL).ok();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.kill();
        self.0.wait().ok();
    }
}
