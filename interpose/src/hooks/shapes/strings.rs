//! Calls that copy a string.

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{Read, Write};

use crate::check::access::{self, Touch};
use crate::hooks::{Behaviour, Invocation, Next};

/// What the third argument limits.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Limit {
    None,
    /// `strncpy`: exactly this many are written, padded with zeros and perhaps not terminated.
    Written,
    /// `strncat`: at most this many are taken from the source.
    Taken,
    /// `strlcpy`: the destination's whole size.
    Size,
}

#[derive(Clone, Copy)]
enum Returns {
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
fn plan(limit: Limit, most: usize, kept: usize, length: usize) -> Plan {
    match limit {
        Limit::None => Plan { read: length + 1, copied: length, written: length + 1 },
        Limit::Written => Plan { read: most.min(length + 1), copied: length, written: most },
        Limit::Taken => Plan { read: most.min(length + 1), copied: length, written: length + 1 },
        Limit::Size => {
            let written = (most - kept).min(length + 1);
            Plan { read: length + 1, copied: written.saturating_sub(1), written }
        }
    }
}

fn copy(call: &mut Invocation, appends: bool, limit: Limit, returns: Returns) -> Next {
    let ([start, from, most, ..], unit) = (call.args, call.unit());
    let kept = if appends { call.length(start, if limit == Limit::Size { most } else { usize::MAX }) } else { 0 };
    let length = call.length(from, if matches!(limit, Limit::Written | Limit::Taken) { most } else { usize::MAX });
    let (plan, to, text) = (plan(limit, most, kept, length), start + call.bytes(kept), Some(call.text(from, length)));
    let write = Touch {
        offset: call.bytes(kept),
        text,
        limit: (limit != Limit::None).then(|| call.bytes(most)),
        is_limit_enforced: limit == Limit::Size,
        can_clamp: true,
        ..Touch::new(Write, call.bytes(plan.written))
    };
    let read = Touch { text, can_clamp: true, ..Touch::new(Read, call.bytes(plan.read)) };
    let fitting = call.check(|checker| {
        let fitting = (checker.fitting_fortified(start, call.fortified(), &write), checker.fitting(from, &read));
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
    let is_cut = |(written, read_bytes): &(usize, usize)| {
        *written < write.length
            || *read_bytes < read.length
            || limit == Limit::Size && call.bytes(most) > call.fortified()
    };
    let Some((writable, readable)) = fitting.filter(|fitting| access::clamps() && is_cut(fitting)) else {
        return Next::Forward;
    };

    let writable = writable / unit;
    let copied = plan.copied.min(readable / unit).min(writable.saturating_sub(1));
    call.copy(to, from, call.bytes(copied));
    let zeros = if limit == Limit::Written { writable - copied } else { writable.min(1) };
    call.zero(to + call.bytes(copied), call.bytes(zeros));
    Next::Return(match returns {
        Returns::Start => start,
        Returns::End => to + call.bytes(copied),
        Returns::Length => kept + length,
    })
}

pub const STRCPY: Behaviour = Behaviour::new(|call| copy(call, false, Limit::None, Returns::Start));
pub const STPCPY: Behaviour = Behaviour::new(|call| copy(call, false, Limit::None, Returns::End));
pub const STRNCPY: Behaviour = Behaviour::new(|call| copy(call, false, Limit::Written, Returns::Start));
pub const STPNCPY: Behaviour = Behaviour::new(|call| copy(call, false, Limit::Written, Returns::End));
pub const STRLCPY: Behaviour = Behaviour::new(|call| copy(call, false, Limit::Size, Returns::Length));
pub const STRCAT: Behaviour = Behaviour::new(|call| copy(call, true, Limit::None, Returns::Start));
pub const STRNCAT: Behaviour = Behaviour::new(|call| copy(call, true, Limit::Taken, Returns::Start));
pub const STRLCAT: Behaviour = Behaviour::new(|call| copy(call, true, Limit::Size, Returns::Length));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_means_something_else() {
        assert_eq!(plan(Limit::None, 0, 0, 5), Plan { read: 6, copied: 5, written: 6 });
        assert_eq!(plan(Limit::Written, 9, 0, 5), Plan { read: 6, copied: 5, written: 9 });
        assert_eq!(plan(Limit::Written, 5, 0, 5), Plan { read: 5, copied: 5, written: 5 });
        assert_eq!(plan(Limit::Taken, 5, 3, 5), Plan { read: 5, copied: 5, written: 6 });
        assert_eq!(plan(Limit::Size, 6, 3, 5), Plan { read: 6, copied: 2, written: 3 });
        assert_eq!(plan(Limit::Size, 3, 3, 5), Plan { read: 6, copied: 0, written: 0 });
    }
}
