//! The loop that finds a run's traces and keeps their rings empty.
//!
//! It polls. The library makes no system call to wake anyone, and closing an inotify descriptor
//! takes longer than a short program runs.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use cutrace_format::chunk::CHUNK_BYTES;
use cutrace_format::header::{HEADER_BYTES, Header};
use cutrace_format::{EXTENSION, NAME_PART_BYTES};

use super::live::{Live, has_ended};
use super::{Collector, News};
use crate::pack::open_in_place;
use crate::trace::Packer;

/// A ring that is drained this often stays in the processor's cache.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
const SHORTEST_SCAN_INTERVAL: Duration = Duration::from_millis(8);
/// Listing a large folder takes no more than one part in this many of the time.
const SCAN_SHARE: u32 = 25;

pub(super) struct Watcher {
    folder: PathBuf,
    token: u32,
    /// The files that need no second look.
    known: HashSet<OsString>,
    host: Vec<u8>,
    live: Vec<(PathBuf, Live)>,
    /// Traces of this run that cannot be drained from here, such as those of other nodes.
    untended: Vec<PathBuf>,
    ended: Sender<PathBuf>,
    news: Sender<News>,
}

fn letters_and_digits(name: &[u8]) -> Vec<u8> {
    name.iter().copied().take(NAME_PART_BYTES).filter(u8::is_ascii_alphanumeric).collect()
}

impl Watcher {
    pub fn new(collector: Collector, ended: Sender<PathBuf>, news: Sender<News>) -> Self {
        let Collector { folder, token, earlier: known } = collector;
        let host = letters_and_digits(rustix::system::uname().nodename().to_bytes());
        Self { folder, token, known, host, live: Vec::new(), untended: Vec::new(), ended, news }
    }

    pub fn run(mut self, stopped: &Receiver<()>) {
        let (mut packer, mut copy) = (Packer::default(), Box::new([0; CHUNK_BYTES]));
        let (mut pause, mut next_scan) = (SHORTEST_PAUSE, Instant::now());
        while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let start = Instant::now();
            if start >= next_scan {
                next_scan = start + SHORTEST_SCAN_INTERVAL.max(self.scan() * SCAN_SHARE);
            }
            let mut stored = 0;
            for (path, live) in &mut self.live {
                if live.has_new_findings() {
                    self.news.send(News::Findings(path.clone())).ok();
                }
                match live.drain(&mut packer, &mut copy) {
                    Ok(chunks) => stored += chunks,
                    Err(error) => drop(self.news.send(News::Trouble(path.clone(), error))),
                }
            }
            pause = if stored > 0 {
                SHORTEST_PAUSE.saturating_sub(start.elapsed())
            } else {
                (2 * pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
            };
        }
        self.scan();
        for path in self.live.into_iter().map(|(path, _)| path).chain(self.untended) {
            self.news.send(News::Done(path)).ok();
        }
    }

    /// Takes up new traces and hands on those that have ended. Returns how long the listing took.
    fn scan(&mut self) -> Duration {
        for (path, _) in self.live.extract_if(.., |(_, live)| live.has_ended()) {
            self.ended.send(path).ok();
        }
        let start = Instant::now();
        let names = self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        let new: Vec<_> = names
            .filter(|name| name.as_bytes().ends_with(EXTENSION.as_bytes()) && !self.known.contains(name))
            .collect();
        let listing = start.elapsed();
        for name in new {
            if self.take_up(&name) {
                self.known.insert(name);
            }
        }
        listing
    }

    /// Returns false for a file that is still being created.
    fn take_up(&mut self, name: &OsStr) -> bool {
        let path = self.folder.join(name);
        let file = match open_in_place(&path) {
            Ok(file) => file,
            Err(error) => return !matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)),
        };
        let mut start = [0; HEADER_BYTES];
        let Some(header) = file.read_exact_at(&mut start, 0).ok().and_then(|()| Header::parse(&start).ok()) else {
            return false;
        };
        if header.collector != self.token {
            return true;
        }
        if !self.is_from_here(name) {
            self.untended.push(path);
        } else if has_ended(&file, &header) {
            self.ended.send(path).ok();
        } else {
            match Live::new(file, header) {
                Ok(live) => self.live.push((path, live)),
                Err(error) => {
                    self.news.send(News::Trouble(path.clone(), error)).ok();
                    self.untended.push(path);
                }
            }
        }
        true
    }

    /// A launcher may pass the token on to other nodes, whose mappings this one does not share.
    fn is_from_here(&self, name: &OsStr) -> bool {
        name.as_bytes().rsplit(|byte| *byte == b'.').nth(3).is_some_and(|host| letters_and_digits(host) == self.host)
    }
}
