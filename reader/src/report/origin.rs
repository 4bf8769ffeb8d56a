//! Where a block came from, seen through allocation wrappers.
//!
//! Blocks with one allocation site are one bug only if that site is no wrapper. So this walks up the
//! allocation's stack to the block's *owner*, the first function that does not hand it to its caller:
//!
//! ```text
//! malloc <- xmalloc <- new_row <- load <- main
//!           returns    returns    owner
//! ```
//!
//! A function's machine code says whether it does, so no symbols are needed. In doubt the walk goes on:
//! that may report one bug twice, where stopping early would lose one.

use std::ops::Range;

use cutrace_format::finding::Kind;
use cutrace_format::record::Frame;

use super::Finding;
use super::identity::position;
use crate::symbols::{Fate, Handling, Location, Symbolizer, user_index};
use crate::trace::Trace;

/// The most callers that tell one origin from another.
pub(super) const MAX_CALLERS: usize = 12;
/// The same where their code cannot be read.
const MAX_UNREAD_CALLERS: usize = 4;
/// A user's frame this far up has only started the framework, and did not ask it for the block.
const MAX_FRAMEWORK_DEPTH: usize = 32;

fn may_own(location: &Location) -> bool {
    !location.is_library() && !location.is_framework()
}

/// The indices of the frames that may have asked for a block, innermost first: the user's, or else all.
pub(super) fn callers(allocation: &[Location]) -> Vec<usize> {
    let all = user_index(allocation).unwrap_or(0)..allocation.len();
    let has_python = allocation.iter().any(Location::is_python);
    let is_caller = |index: &usize| may_own(&allocation[*index]) && (!has_python || allocation[*index].is_users());
    let has_user = all.clone().take(MAX_FRAMEWORK_DEPTH).any(|index| is_caller(&index));
    all.filter(|index| !has_user || is_caller(index)).take(MAX_CALLERS).collect()
}

/// The callers up to the owner. `frames` is the finding's allocation as it was recorded.
pub(super) fn find(finding: &Finding, frames: &[Frame], trace: &Trace, symbolizer: &Symbolizer) -> Vec<usize> {
    let allocation = finding.allocation();
    let mut callers = callers(allocation);
    let Some(first) = callers.first() else { return callers };
    if !may_own(&allocation[*first]) {
        // A library's own frames may be all that there is to go by.
        callers.truncate(if finding.is_known_by_allocation() { MAX_CALLERS } else { 1 });
        return callers;
    }
    if let Some(active) = still_active(finding) {
        let outermost = callers.iter().position(|index| *index >= active);
        callers.truncate(outermost.map_or(MAX_CALLERS, |rank| rank + 1));
    }
    let with_inlining = |frame: &Frame| {
        let (frame, locations) = (*frame, symbolizer.frame(trace, *frame).len());
        (0..locations).rev().map(move |inlining| (frame, inlining))
    };
    let frame_of: Vec<_> = frames.iter().flat_map(with_inlining).collect();
    let mut walk = Walk { finding, suspect: None, returner: None };
    let owner = callers.iter().enumerate().find_map(|(rank, index)| {
        let (frame, inlining) = frame_of[*index];
        let handling = symbolizer.handling(trace, frame);
        walk.owner(rank, &allocation[*index], inlining, handling.as_deref())
    });
    callers.truncate(owner.or(walk.suspect).map_or(MAX_CALLERS, |rank| rank + 1));
    callers
}

/// The index of the innermost allocating function that had not returned when the error happened.
fn still_active(finding: &Finding) -> Option<usize> {
    // A wrapper of realloc meets the block that its last call made.
    let is_resized = finding.call.as_ref().is_some_and(|call| call.starts_with("realloc"));
    if finding.is_known_by_allocation() || is_resized {
        return None;
    }
    let allocation = finding.allocation();
    let inwards = allocation.iter().rev().zip(finding.stack.iter().rev());
    let (shared, (allocating, erring)) =
        match inwards.enumerate().find(|(_, (one, other))| position(one) != position(other)) {
            Some(parting) => parting,
            None => return Some(allocation.len().saturating_sub(finding.stack.len())),
        };
    let is_same_function = allocating.function == erring.function && allocating.module == erring.module;
    Some(allocation.len() - shared - usize::from(is_same_function))
}

/// Callers are given by their rank, from the innermost.
struct Walk<'a> {
    finding: &'a Finding,
    /// The last caller that handed the block on, but may have done the damage before.
    suspect: Option<usize>,
    /// The first caller that seems to return the block, until one of its own is seen to take it.
    returner: Option<usize>,
}

impl Walk<'_> {
    /// Looks at the next caller, and returns the owner once that is known.
    fn owner(&mut self, rank: usize, caller: &Location, inlining: usize, handling: Option<&Handling>) -> Option<usize> {
        if caller.is_named_as_allocator() {
            self.returner = None;
            return None;
        }
        let is_main = caller.function.as_ref().is_some_and(|name| name == "main" || name.ends_with("::main"));
        let Some(handling) = handling else {
            let is_last = is_main || caller.language().is_some() || rank + 1 >= MAX_UNREAD_CALLERS;
            return is_last.then_some(rank);
        };
        // Unless the block has leaked, a result that nobody takes was only left over in its register.
        let is_dropped = !handling.reads && handling.fate != Fate::Returned && self.finding.kind != Kind::Leak;
        if is_dropped && self.returner.is_some() {
            return self.suspect.or(self.returner);
        }
        if handling.reads {
            self.returner = None;
        }
        if handling.writes.iter().any(|write| write.inlining == inlining && self.may_be_the_damage(&write.bytes)) {
            self.suspect = Some(rank);
        }
        match handling.fate {
            _ if caller.inlined && !is_main => None,
            Fate::Returned if !is_main => {
                self.returner.get_or_insert(rank);
                None
            }
            Fate::Stored if !is_main => None,
            _ => self.suspect.or(Some(rank)),
        }
    }

    fn may_be_the_damage(&self, bytes: &Option<Range<i64>>) -> bool {
        let size = self.finding.object.as_ref().and_then(|object| object.size).unwrap_or(0);
        let is_inside = |bytes: &Range<i64>| bytes.start >= 0 && bytes.end as u64 <= size;
        self.finding.is_found_later() && !bytes.as_ref().is_some_and(is_inside)
    }
}
