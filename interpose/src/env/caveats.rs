//! Limits on what is checked. Any layer notes them here, without a lock, and the trace gets each one once.

#![forbid(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cutrace_format::record::Caveat;

use super::generation;
use crate::sys::list::List;

const MOST_LIMITS: usize = 64;
const TOO_MANY: &str = "More went unchecked than is listed here.";

#[derive(PartialEq)]
pub enum Limit {
    Known(Caveat),
    /// One that [`Caveat`] has no variant for.
    Sentence {
        text: String,
        binds_children: bool,
    },
}

struct Noted {
    limit: Limit,
    /// The generation of the latest trace that it applied to.
    generation: AtomicU32,
}

static NOTED: List<Noted> = List::new();
static RECORD: OnceLock<fn(&Limit)> = OnceLock::new();

/// Returns whether it is new to this process, as the next two do.
pub fn note(caveat: Caveat) -> bool {
    add(Limit::Known(caveat))
}

/// Notes something that this process did, and that went unchecked.
pub fn note_event(sentence: &str) -> bool {
    add(Limit::Sentence { text: sentence.into(), binds_children: false })
}

/// Notes a check that is off from now on, in forked children too.
pub fn note_lasting(sentence: &str) -> bool {
    add(Limit::Sentence { text: sentence.into(), binds_children: true })
}

fn add(mut limit: Limit) -> bool {
    let find = |limit: &Limit| NOTED.iter().find(|noted| noted.limit == *limit);
    if matches!(limit, Limit::Sentence { .. }) && find(&limit).is_none() && NOTED.iter().count() >= MOST_LIMITS {
        limit = Limit::Sentence { text: TOO_MANY.into(), binds_children: false };
    }
    let noted = find(&limit).unwrap_or_else(|| NOTED.push(Noted { limit, generation: AtomicU32::new(0) }));
    let now = generation::of_trace();
    // Some limits are met in every call, and those should not all write to one line.
    let is_new = noted.generation.load(Relaxed) != now && noted.generation.swap(now, Relaxed) != now;
    if is_new && let Some(record) = RECORD.get() {
        record(&noted.limit);
    }
    is_new
}

impl Limit {
    fn binds_children(&self) -> bool {
        match self {
            Self::Known(caveat) => !matches!(caveat, Caveat::OutOfSpace | Caveat::Leaks(_)),
            Self::Sentence { binds_children, .. } => *binds_children,
        }
    }
}

/// For a new trace: gives `record` the limits that apply already, and each later one as it is noted.
pub fn record_with(record: fn(&Limit)) {
    let _ = RECORD.set(record);
    let now = generation::of_trace();
    let newest_first: Vec<_> = NOTED.iter().collect();
    for noted in newest_first.into_iter().rev() {
        if noted.limit.binds_children() || noted.generation.load(Relaxed) == now {
            noted.generation.store(now, Relaxed);
            record(&noted.limit);
        }
    }
}
