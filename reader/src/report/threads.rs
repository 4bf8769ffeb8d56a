//! The threads that had a part in a finding, and where each was created.

use cutrace_format::extension::Extension;
use cutrace_format::finding::{Kind, Region};

use super::Finding;
use super::handlers::Handlers;
use crate::symbols::{Location, Symbolizer};
use crate::trace::Trace;

/// What a thread did in a finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It made the faulty call or access.
    Faulted,
    /// It had freed the block.
    Freed,
    /// It had allocated the block.
    Allocated,
}

impl Role {
    /// As the JSON report has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Faulted => "faulted",
            Self::Freed => "freed",
            Self::Allocated => "allocated",
        }
    }
}

/// One of several threads that had a part in a finding.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thread {
    /// The kernel's id.
    pub id: u32,
    /// Whether it is its process's first.
    pub is_main: bool,
    /// What it did, the latest first.
    pub roles: Vec<Role>,
    /// The id of the thread that started it, if that is known.
    pub creator: Option<u32>,
    /// The stack that started it, innermost first. Empty where that is not known.
    pub created: Vec<Location>,
    is_created_by_main: bool,
}

fn name_of(id: u32, is_main: bool) -> String {
    if is_main { "the main thread".into() } else { format!("thread {id}") }
}

impl Thread {
    /// `thread 4102` or `the main thread`.
    pub fn name(&self) -> String {
        name_of(self.id, self.is_main)
    }

    /// What goes above [`created`](Self::created), such as `thread 4102 was created by the main thread at`.
    pub fn title(&self) -> String {
        let creator = self.creator.map(|id| format!(" by {}", name_of(id, self.is_created_by_main)));
        format!("{} was created{} at", self.name(), creator.unwrap_or_default())
    }

    fn new(id: u32, micros: u64, trace: &Trace, symbolizer: &Symbolizer) -> Self {
        let pid = trace.process().pid;
        // The kernel uses an id again after some time.
        let starts = trace.records().extensions.iter().filter_map(|extension| match *extension {
            Extension::Thread { thread, creator, stack, micros } if thread == id => Some((micros, creator, stack)),
            _ => None,
        });
        let start = starts.filter(|(started, ..)| *started <= micros).max();
        let created = start.map(|(_, _, stack)| symbolizer.stack(trace, trace.frames(stack)));
        let creator = start.map(|(_, creator, _)| creator);
        Self {
            id,
            is_main: id == pid,
            roles: Vec::new(),
            creator,
            created: created.unwrap_or_default(),
            is_created_by_main: creator == Some(pid),
        }
    }
}

/// None unless there are two. `chunks_left` is how much more of the events the report may read.
pub(super) fn of(finding: &Finding, trace: &Trace, symbolizer: &Symbolizer, chunks_left: &mut usize) -> Vec<Thread> {
    let recorded = &finding.recorded;
    let is_about_block = recorded.object.as_ref().is_some_and(|object| object.region == Region::Heap);
    if !is_about_block || finding.kind == Kind::Leak || trace.streams().len() < 2 {
        return Vec::new();
    }
    let handlers = Handlers::find(recorded, trace, chunks_left);
    // The thread that came across old damage had no part in it.
    let faulted = Some(recorded.thread).filter(|_| !finding.is_found_later());
    let parts = [(Role::Faulted, faulted), (Role::Freed, handlers.freed_by), (Role::Allocated, handlers.allocated_by)];
    let parts: Vec<_> = parts.into_iter().filter_map(|(role, id)| Some((role, id.filter(|id| *id != 0)?))).collect();
    if parts.windows(2).all(|pair| pair[0].1 == pair[1].1) {
        return Vec::new();
    }
    let mut threads: Vec<Thread> = Vec::new();
    for (role, id) in parts {
        let index = threads.iter().position(|thread| thread.id == id).unwrap_or(threads.len());
        if index == threads.len() {
            threads.push(Thread::new(id, recorded.micros, trace, symbolizer));
        }
        threads[index].roles.push(role);
    }
    threads
}

impl Finding {
    /// A stack's heading: `freed at`, or among several threads `freed by thread 4102 at`.
    pub(crate) fn heading(&self, role: Role, usual: &str) -> String {
        let Some(thread) = self.threads.iter().find(|thread| thread.roles.contains(&role)) else { return usual.into() };
        match usual.strip_suffix(" at") {
            Some(verb) => format!("{verb} by {} at", thread.name()),
            None if usual == "At" => format!("In {} at", thread.name()),
            None => format!("in {} at", thread.name()),
        }
    }
}
