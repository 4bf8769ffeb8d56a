//! Calls that copy a string.

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{Read, Write};

use crate::check::access::{self, Touch};
use crate::hooks::boundary::{Invocation, Next, Pointer};

/// What the call's count of characters limits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    None,
    /// `strncpy`: exactly this many are written, padded with zeros and perhaps not terminated.
    Written(usize),
    /// `strncat`: at most this many are taken from the source.
    Taken(usize),
    /// `strlcpy`: the destination's whole size.
    Size(usize),
}

#[derive(Clone, Copy)]
pub enum Returns {
    Start,
    End,
    /// The length that the whole result would have had.
    Length,
}

/// Counts of characters.
#[derive(Debug, PartialEq, Eq)]
struct Plan {
    read: usize,
    copied: usize,
    written: usize,
}

/// `kept` is the length of what the destination has already, and `length` the source's, as far as it is read.
fn plan(limit: Limit, kept: usize, length: usize) -> Plan {
    match limit {
        Limit::None => Plan { read: length + 1, copied: length, written: length + 1 },
        Limit::Written(most) => Plan { read: most.min(length + 1), copied: length, written: most },
        Limit::Taken(most) => Plan { read: most.min(length + 1), copied: length, written: length + 1 },
        Limit::Size(most) => {
            let written = (most - kept).min(length + 1);
            Plan { read: length + 1, copied: written.saturating_sub(1), written }
        }
    }
}

pub fn copy(call: &Invocation, to: Pointer, from: Pointer, limit: Limit, returns: Returns) -> Next {
    copy_after(call, to, 0, from, limit, returns)
}

pub fn append(call: &Invocation, to: Pointer, from: Pointer, limit: Limit, returns: Returns) -> Next {
    let most_kept = if let Limit::Size(size) = limit { size } else { usize::MAX };
    copy_after(call, to, call.length(to, most_kept), from, limit, returns)
}

/// Copies to the place after the first `kept` characters at `start`.
fn copy_after(call: &Invocation, start: Pointer, kept: usize, from: Pointer, limit: Limit, returns: Returns) -> Next {
    let (given, most_read) = match limit {
        Limit::None => (None, usize::MAX),
        Limit::Written(most) | Limit::Taken(most) => (Some(call.bytes(most)), most),
        Limit::Size(size) => (Some(call.bytes(size)), usize::MAX),
    };
    let length = call.length(from, most_read);
    let (plan, to, text) = (plan(limit, kept, length), start.offset(call.bytes(kept)), Some(call.text(from, length)));
    let write = Touch {
        offset: call.bytes(kept),
        text,
        limit: given,
        is_limit_enforced: matches!(limit, Limit::Size(_)),
        can_clamp: true,
        ..Touch::new(Write, call.bytes(plan.written))
    };
    let read = Touch { text, can_clamp: true, ..Touch::new(Read, call.bytes(plan.read)) };
    let fitting = call.check(|checker| {
        let (to, from) = (to.address(), from.address());
        let writable = checker.fitting_fortified(start.address(), call.fortified(), &write);
        let fitting = (writable, checker.fitting(from, &read));
        let overlaps = to != from && to < from + read.length && from < to.saturating_add(write.length);
        if overlaps && fitting == (write.length, read.length) {
            checker.report_overlap(to, from, read.length, text);
        }
        if plan.read == plan.written {
            checker.log(Operation::Copy, [to, from, write.length]);
        } else {
            checker.log(Operation::Write, [to, 0, write.length]);
            checker.log(Operation::Read, [from, 0, read.length]);
        }
        fitting
    });
    let Some((writable, readable)) = fitting.filter(|_| access::clamps()) else { return Next::Forward };
    let would_abort = write.is_limit_enforced && given > Some(call.fortified());
    if writable == write.length && readable == read.length && !would_abort {
        return Next::Forward;
    }

    let (writable, readable) = (writable / call.unit(), readable / call.unit());
    let copied = plan.copied.min(readable).min(writable.saturating_sub(1));
    let end = to.offset(call.bytes(copied));
    let zeros = if matches!(limit, Limit::Written(_)) { writable - copied } else { writable.min(1) };
    to.copy_from(from, call.bytes(copied));
    end.fill(0, call.bytes(zeros));
    Next::Return(match returns {
        Returns::Start => start.address(),
        Returns::End => end.address(),
        Returns::Length => kept + length,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_means_something_else() {
        assert_eq!(plan(Limit::None, 0, 5), Plan { read: 6, copied: 5, written: 6 });
        assert_eq!(plan(Limit::Written(9), 0, 5), Plan { read: 6, copied: 5, written: 9 });
        assert_eq!(plan(Limit::Written(5), 0, 5), Plan { read: 5, copied: 5, written: 5 });
        assert_eq!(plan(Limit::Taken(5), 3, 5), Plan { read: 5, copied: 5, written: 6 });
        assert_eq!(plan(Limit::Size(6), 3, 5), Plan { read: 6, copied: 2, written: 3 });
        assert_eq!(plan(Limit::Size(3), 3, 5), Plan { read: 6, copied: 0, written: 0 });
    }
}
