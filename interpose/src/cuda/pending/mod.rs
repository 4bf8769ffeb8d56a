//! Blocks that are freed while work that uses them is still queued.
//!
//! A program can order its work in more ways than any hook sees: by the default stream, by flags that it or its
//! kernels poll, by another process. So nothing is deduced from its calls. A free is accused only when it is
//! *seen* to take effect too early:
//!
//! ```text
//! the copy's stream     ──── kernel ──────────── mark ── copy ──▶
//! the free's stream     ── witness ── free ──▶     ▲
//!                             └── is it reached? ──┘
//! ```
//!
//! [`copies`] puts a [`marks::Mark`] by each copy and memset. For a free on a stream, [`frees`] has a tiny kernel
//! look at it from there. For a free that takes effect at once, the host looks, as it does for [`registered`]
//! memory. A kernel may never use a pointer that it is given, so only damage to the freed block accuses it.

#![forbid(unsafe_code)]

pub mod copies;
pub mod frees;
pub mod marks;
pub mod registered;

use std::collections::BTreeMap;
use std::ops::Range;

use cutrace_format::StackId;
use cutrace_format::finding::{Access, Detection, Finding, Kind, Object, Outcome};
use marks::{Mark, Marks};

use super::host::frames;
use super::memory::block::Key;
use super::memory::table::BlockTable;
use super::site::Site;
use super::types::Handle;
use super::zones::checker::DeviceChecker;
use super::zones::history::IssuedLaunch;

/// One side of a copy or memset that may not have run yet.
#[derive(Clone, Copy)]
struct QueuedAccess {
    site: Site,
    access: Access,
    address: u64,
    extent: u64,
    timeline: usize,
    /// While this is unreached, the program cannot know that the access has ended.
    proof: Mark,
    /// The end of a long download, whose `proof` lies before it.
    end: Option<Mark>,
}

impl QueuedAccess {
    fn is_over(&self, checker: &DeviceChecker) -> bool {
        self.end.unwrap_or(self.proof).is_reached(checker)
    }

    fn finding(&self, object: Object, free: StackId) -> Finding {
        Finding {
            access: Some(self.access),
            address: Some(self.address),
            size: Some(self.extent),
            object: Some(Object { freed: frames(free), ..object }),
            detection: Detection::Device,
            outcome: Outcome::Ran,
            ..self.site.finding(Kind::UseAfterFree, Outcome::Ran)
        }
    }
}

/// A free on a stream whose witness has yet to answer.
struct Doubt {
    witness: Mark,
    queued: QueuedAccess,
    block: Key,
    free: StackId,
}

/// What is queued in one context.
#[derive(Default)]
pub struct Pending {
    marks: Marks,
    /// Oldest first.
    accesses: Vec<QueuedAccess>,
    doubts: Vec<Doubt>,
    /// When a stream was last given something that may take long.
    last_delay: u64,
    /// Each timeline's latest mark, and when that was queued.
    latest_marks: BTreeMap<usize, (Mark, u64)>,
}

impl Pending {
    pub fn note_delay(&mut self, clock: u64) {
        self.last_delay = clock;
    }

    /// The timeline passes to another stream.
    pub fn disown(&mut self, timeline: usize) {
        self.latest_marks.remove(&timeline);
    }

    /// Takes out the accesses to a block that is being freed, and returns those that may be unfinished.
    fn take_accesses(&mut self, block: Range<u64>, checker: &DeviceChecker) -> Vec<QueuedAccess> {
        let accesses = self.accesses.extract_if(.., |queued| block.contains(&queued.address));
        accesses.filter(|queued| !queued.is_over(checker)).collect()
    }

    /// The findings of the witnesses that have answered, one for a block.
    pub fn verdicts(&mut self, checker: &DeviceChecker, table: &mut BlockTable) -> Vec<Finding> {
        let mut findings = Vec::new();
        for doubt in self.doubts.extract_if(.., |doubt| doubt.witness.is_reached(checker)) {
            if doubt.witness.came_first(checker)
                && let Some(block) = table.recall(doubt.block.base, doubt.block.generation)
                && !std::mem::replace(&mut block.reported.excused, true)
            {
                findings.push(doubt.queued.finding(block.object(), doubt.free));
            }
        }
        findings
    }
}

pub fn note_launch(table: &mut BlockTable, context: Handle, launch: &IssuedLaunch) {
    for argument in launch.arguments.iter().flatten() {
        if let Some(block) = table.get_mut(argument.block).filter(|block| block.context == context) {
            block.note_user(launch.point());
        }
    }
}
