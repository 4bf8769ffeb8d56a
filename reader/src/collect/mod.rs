//! Drains the rings of running processes, and packs each trace when its process image ends.
//!
//! ```text
//! watcher: finds new traces, stores sealed chunks  ->  packer: replaces ended traces  ->  caller
//! ```
//!
//! Nothing lives only in the collector's memory, so killing it at any moment loses nothing.

mod live;
mod shared;
mod tracked;
mod watch;

use std::collections::HashSet;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use crate::trace::{Error, Packer, Trace};
use tracked::Tracked;
use watch::Watcher;

/// What a running [`Collector`] tells its owner.
#[derive(Debug)]
#[non_exhaustive]
pub enum News {
    /// This live trace has findings that it did not have before.
    Findings(PathBuf),
    /// The collector is done with this trace. Every trace of the run is named so once.
    Done(PathBuf),
    /// A trace could not be drained or packed, and stays readable as it is.
    Trouble(PathBuf, io::Error),
    /// For the command, which cannot count on a path still leading to its trace.
    #[doc(hidden)]
    Collected(Collected),
}

/// What a trace held when the collector was done with it.
#[doc(hidden)]
pub enum Collected {
    InPlace(Box<Trace>),
    /// The file has been removed or moved. This is a packed copy of its records and its last events.
    Rescued(PathBuf, Vec<u8>),
    Unreadable(Error),
}

impl std::fmt::Debug for Collected {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Collected").finish_non_exhaustive()
    }
}

/// Collects the traces of one run from a folder that others may use too.
pub struct Collector {
    folder: PathBuf,
    token: u32,
    earlier: HashSet<OsString>,
}

/// A collector at work. Dropping it makes the collector finish.
pub struct Running {
    _stop: Sender<()>,
}

impl Collector {
    /// Takes note of what the folder holds already, so call it before the program starts.
    pub fn new(folder: &Path) -> Self {
        let earlier = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
        // Not the pid: containers and nodes that share a folder have the same ones.
        let token = (RandomState::new().hash_one(std::process::id()) >> 33) as u32 | 1;
        Self { folder: folder.into(), token, earlier }
    }

    /// The value of [`COLLECTOR_VARIABLE`](cutrace_format::options::COLLECTOR_VARIABLE) for the program.
    pub fn token(&self) -> u32 {
        self.token
    }

    /// Starts collecting. The channel closes once the collector has finished; traces that are
    /// still live then are left live. It handles SIGBUS, which a trace that is cut short raises.
    pub fn start(self) -> io::Result<(Running, Receiver<News>)> {
        let (stop, stopped) = bounded(0);
        // A ring must never wait for a slow consumer.
        let ((ended, to_pack), (news, received)) = (unbounded(), unbounded());
        let watcher = Watcher::new(self, ended, news.clone());
        let (rest, news_of_rest) = (to_pack.clone(), news.clone());
        std::thread::Builder::new().name("packer".into()).spawn(move || pack_all(&to_pack, &news))?;
        std::thread::Builder::new().name("watcher".into()).spawn(move || {
            watcher.run(&stopped);
            pack_all(&rest, &news_of_rest);
        })?;
        Ok((Running { _stop: stop }, received))
    }
}

fn pack_all(ended: &Receiver<Tracked>, news: &Sender<News>) {
    let mut packer = Packer::default();
    for tracked in ended {
        tracked.hand_over(true, &mut packer, |item| drop(news.send(item)));
    }
}
