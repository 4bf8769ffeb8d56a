//! The loop that finds a run's traces and keeps their rings empty.
//!
//! It polls. The library makes no system call to wake anyone, and closing an inotify descriptor
//! takes longer than a short program runs.

#![forbid(unsafe_code)]

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use cutrace_format::chunk::CHUNK_BYTES;
use cutrace_format::header::{HEADER_BYTES, Header, HeaderError};
use cutrace_format::{EXTENSION, NAME_PART_BYTES};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::live::Live;
use super::tracked::{Tracked, hold};
use super::{Collected, Collector, News, shared};
use crate::pack::open_in_place;
use crate::trace::{Author, Error, Packer, Problem, Processes, Trace, is_only_unstarted};

/// A ring that is drained this often stays in the processor's cache.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
const SHORTEST_SCAN_INTERVAL: Duration = Duration::from_millis(8);
/// A trace that is removed before it is found is lost.
const LONGEST_SCAN_INTERVAL: Duration = Duration::from_millis(250);
/// Listing a large folder and looking for its writers takes no more than one part in this many of the time.
const SCAN_SHARE: u32 = 25;

pub(super) struct Watcher {
    folder: PathBuf,
    token: u32,
    /// The files that need no second look.
    known: HashSet<OsString>,
    host: Vec<u8>,
    live: Vec<Live>,
    /// Traces of this run that cannot be drained from here, such as those of other nodes.
    untended: Vec<Tracked>,
    ended: Sender<Tracked>,
    news: Sender<News>,
}

fn letters_and_digits(name: &[u8]) -> Vec<u8> {
    name.iter().copied().take(NAME_PART_BYTES).filter(u8::is_ascii_alphanumeric).collect()
}

impl Watcher {
    pub fn new(collector: Collector, ended: Sender<Tracked>, news: Sender<News>) -> Self {
        let Collector { folder, token, earlier: known } = collector;
        let host = letters_and_digits(rustix::system::uname().nodename().to_bytes());
        Self { folder, token, known, host, live: Vec::new(), untended: Vec::new(), ended, news }
    }

    fn tell(&self, news: News) {
        self.news.send(news).ok();
    }

    pub fn run(mut self, stopped: &Receiver<()>) {
        shared::expect_faults();
        let (mut packer, mut copy) = (Packer::default(), Box::new([0; CHUNK_BYTES]));
        let (mut pause, mut next_scan) = (SHORTEST_PAUSE, Instant::now());
        while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let start = Instant::now();
            if start >= next_scan {
                // What cannot be read now is tried again.
                self.take_up_new();
                self.hand_on_ended(false);
                next_scan = start + (start.elapsed() * SCAN_SHARE).clamp(SHORTEST_SCAN_INTERVAL, LONGEST_SCAN_INTERVAL);
            }
            pause = if self.drain_all(&mut packer, &mut copy) > 0 {
                SHORTEST_PAUSE.saturating_sub(start.elapsed())
            } else {
                (2 * pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
            };
        }
        self.finish(&mut packer);
    }

    /// Returns how many chunks were stored.
    fn drain_all(&mut self, packer: &mut Packer, copy: &mut [u8; CHUNK_BYTES]) -> usize {
        let mut stored = 0;
        for live in &mut self.live {
            match live.drain(packer, copy) {
                Ok(chunks) => stored += chunks,
                Err(error) => drop(self.news.send(News::Trouble(live.tracked.path.clone(), error))),
            }
            if live.has_new_findings() {
                self.news.send(News::Findings(live.tracked.path.clone())).ok();
            }
        }
        stored
    }

    fn finish(mut self, packer: &mut Packer) {
        for path in self.take_up_new() {
            if let Some(error) = why_unreadable(&path, path == self.folder) {
                self.tell(News::Collected(Collected::Unreadable(error)));
            }
        }
        self.hand_on_ended(true);
        let live = std::mem::take(&mut self.live).into_iter().map(|live| live.tracked);
        for tracked in live.chain(std::mem::take(&mut self.untended)) {
            tracked.hand_over(false, packer, |news| self.tell(news));
        }
    }

    fn hand_on_ended(&mut self, is_last: bool) {
        let processes = Processes::now();
        for live in self.live.extract_if(.., |live| live.has_ended(&processes, is_last)) {
            self.ended.send(live.tracked).ok();
        }
    }

    /// Returns the files that could not be taken up yet, or the folder itself.
    fn take_up_new(&mut self) -> Vec<PathBuf> {
        let Ok(entries) = self.folder.read_dir() else { return vec![self.folder.clone()] };
        let is_new = |name: &OsString| name.as_bytes().ends_with(EXTENSION.as_bytes()) && !self.known.contains(name);
        let new: Vec<_> = entries.flatten().map(|entry| entry.file_name()).filter(is_new).collect();
        let mut left = Vec::new();
        for name in new {
            match self.take_up(&name) {
                Ok(()) => drop(self.known.insert(name)),
                Err(_) => left.push(self.folder.join(name)),
            }
        }
        left
    }

    /// Fails for a file that is still being created, among others.
    fn take_up(&mut self, name: &OsStr) -> io::Result<()> {
        let path = self.folder.join(name);
        let file = match open_in_place(&path) {
            Err(_) if is_somebody_elses(&path) => return Ok(()),
            opened => opened?,
        };
        let mut start = [0; HEADER_BYTES];
        file.read_exact_at(&mut start, 0)?;
        let header = Header::parse(&start).map_err(io::Error::other)?;
        if header.collector != self.token {
            return Ok(());
        }
        let author = Author::of(&path, &file, &start)?;
        if self.is_from_here(name) {
            self.live.push(Live::new(Tracked { path, header, held: hold(file) }, author));
        } else {
            self.untended.push(Tracked { path, header, held: None });
        }
        Ok(())
    }

    /// A launcher may pass the token on to other nodes, whose mappings this one does not share.
    fn is_from_here(&self, name: &OsStr) -> bool {
        name.as_bytes().rsplit(|byte| *byte == b'.').nth(3).is_some_and(|host| letters_and_digits(host) == self.host)
    }
}

/// Others may use the folder too, and the library makes nothing but regular files.
fn is_somebody_elses(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| !file.is_file() || file.uid() != rustix::process::geteuid().as_raw())
}

/// For what could not be taken up by the run's end. `None` if nothing that a process recorded can be in it.
fn why_unreadable(path: &Path, is_folder: bool) -> Option<Error> {
    let problem = if is_folder {
        path.read_dir().err()?.into()
    } else {
        match Trace::open(path) {
            // Its process has only just started.
            Ok(trace) if trace.damage().is_empty() => return None,
            Ok(_) => Problem::Header(HeaderError::Damaged),
            Err(error) => error.problem,
        }
    };
    let is_absent = |error: &io::Error| matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
    let error = Error::new(path, problem);
    match &error.problem {
        Problem::Io(cause) if is_absent(cause) => None,
        _ if is_only_unstarted(&error) => None,
        Problem::Unstarted if was_never_written(path) => {
            // Otherwise `cutrace report` would take it for a trace that was cut off.
            std::fs::remove_file(path).ok();
            None
        }
        _ => Some(error),
    }
}

/// Whether an empty file is as its process created it, just before that was killed.
fn was_never_written(path: &Path) -> bool {
    let Ok(file) = path.metadata() else { return false };
    let pid = path.file_name().and_then(|name| name.to_str()?.rsplit('.').nth(2)?.parse().ok()).and_then(Pid::from_raw);
    let is_gone = pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH));
    is_gone && file.created().is_ok_and(|created| file.modified().is_ok_and(|modified| modified == created))
}
