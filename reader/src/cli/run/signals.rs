//! Stands between the program and whoever signals `cutrace run`, as if it were not there.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};
use libc::{SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGXFSZ, c_int};
use rustix::process::{self, Resource, Rlimit};

/// Stop signals are left alone, so that the shell sees the job stop.
const FORWARDED: [c_int; 9] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCONT];
/// A signal this soon after the program's end was meant for the program, and must not cost the report.
const GRACE: Duration = Duration::from_secs(1);

/// What the caller had chosen for SIGPIPE, which Rust's runtime changes before `main`.
static ON_PIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
// SAFETY: the loader calls each entry of this section once, as a C function.
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn remember_sigpipe() {
        // SAFETY: ignoring a signal runs no code, and the runtime is about to do the same.
        ON_PIPE.store(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) }, Ordering::Relaxed);
    }
    remember_sigpipe
};

pub fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
        set.assume_init()
    }
}

fn awaited() -> impl Iterator<Item = c_int> {
    FORWARDED.into_iter().chain([SIGCHLD]).chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

/// How signals were set up before `cutrace run` took them over.
#[derive(Clone, Copy)]
pub struct Signals {
    mask: libc::sigset_t,
    on_child: libc::sighandler_t,
}

impl Signals {
    /// Call this before any thread starts. With SIGXFSZ blocked, a file-size limit is an ordinary error.
    pub fn take_over() -> Self {
        let mut mask = set_of([]);
        // SAFETY: both sets are valid, and the default action runs no code. Were SIGCHLD ignored, the
        // program's status would be lost.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(awaited().chain([SIGXFSZ])), &mut mask);
            Self { mask, on_child: libc::signal(SIGCHLD, libc::SIG_DFL) }
        }
    }

    /// Starts the program with the signals as they were. The channel gives its status when it has ended.
    pub fn spawn(self, command: &mut Command) -> io::Result<(u32, Receiver<io::Result<ExitStatus>>)> {
        // SAFETY: the calls are async-signal-safe, and a disposition inherited through exec is no handler.
        let command = unsafe {
            command.pre_exec(move || {
                libc::signal(SIGCHLD, self.on_child);
                libc::signal(libc::SIGPIPE, ON_PIPE.load(Ordering::Relaxed));
                libc::sigprocmask(libc::SIG_SETMASK, &self.mask, std::ptr::null_mut());
                Ok(())
            })
        };
        let child = command.spawn()?;
        let (pid, (sender, receiver)) = (child.id(), bounded(1));
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            sender.send(forward_until_end(child)).ok();
            let ended = Instant::now();
            loop {
                let signal = next_signal().si_signo;
                if [SIGINT, SIGQUIT, SIGTERM].contains(&signal) && ended.elapsed() > GRACE {
                    die_of(signal);
                }
            }
        })?;
        Ok((pid, receiver))
    }
}

/// A quiet spell counts as SIGCHLD, which a thread that a profiler started before `main` may have swallowed.
fn next_signal() -> libc::siginfo_t {
    let (set, spell) = (set_of(awaited()), libc::timespec { tv_sec: 0, tv_nsec: 250_000_000 });
    // SAFETY: the set is valid, and so is an `info` of zeros.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        if libc::sigtimedwait(&set, &mut info, &spell) < 0 {
            info.si_signo = SIGCHLD;
        }
        info
    }
}

/// A session or a group whose leader is outside our pid namespace has the id 0, which rustix's types cannot hold.
fn leads_session() -> bool {
    // SAFETY: these calls take and return plain numbers.
    unsafe { libc::getsid(0) == libc::getpid() }
}

fn is_in_our_group(pid: process::Pid) -> bool {
    // SAFETY: these calls take and return plain numbers.
    unsafe { libc::getpgid(pid.as_raw_pid()) == libc::getpgrp() }
}

fn forward_until_end(mut child: Child) -> io::Result<ExitStatus> {
    let pid = process::Pid::from_child(&child);
    loop {
        let info = next_signal();
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // The terminal signals the whole group, except that a hangup goes to the session's leader alone.
        let is_hangup_for_us = info.si_signo == SIGHUP && leads_session();
        let in_our_group = is_in_our_group(pid);
        let has_it_already =
            info.si_code == libc::SI_KERNEL && in_our_group && !is_hangup_for_us && info.si_signo != SIGALRM;
        // SAFETY: the field is an integer that the kernel has set or zeroed.
        let is_its_own = info.si_code <= 0 && unsafe { info.si_pid() } == pid.as_raw_pid();
        if info.si_signo != SIGCHLD && !has_it_already && !is_its_own {
            // SAFETY: the child has not been waited for, so the pid is still its own.
            unsafe { libc::kill(pid.as_raw_pid(), info.si_signo) };
        }
    }
}

fn die_of(signal: c_int) {
    // The program has left its own core, which ours must not replace.
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).ok();
    process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable).ok();
    // SAFETY: the default action runs no code, and the set is valid.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), std::ptr::null_mut());
        libc::raise(signal);
    }
}

/// Ends as the program did. The first process of a container cannot signal itself, and exits as a shell would.
pub fn end_like(status: ExitStatus) -> ExitCode {
    status.signal().into_iter().for_each(die_of);
    ExitCode::from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8)
}
