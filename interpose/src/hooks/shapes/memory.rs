//! Calls that are told how many bytes to touch.

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{Read, Write};
use cutrace_format::fit;

use crate::check::access::{self, Touch};
use crate::hooks::{Behaviour, Invocation, Next};
use crate::loader::symbols::real;

/// Forwards the call, under `--on-error clamp` with the count in this argument cut to the bytes that fit.
pub fn forward_within(
    call: &mut Invocation,
    argument: usize,
    element: usize,
    fitting: Option<usize>,
    wanted: usize,
) -> Next {
    if let Some(fitting) = fitting.filter(|fitting| *fitting < wanted && access::clamps()) {
        call.args[argument] = fitting / element.max(1);
    }
    Next::Forward
}

fn transfer(
    call: &mut Invocation,
    [to, from]: [usize; 2],
    count_argument: usize,
    length: usize,
    operation: Operation,
) -> Next {
    let touch = |access| Touch { copied_from: Some(from), can_clamp: true, ..Touch::new(access, length) };
    let fitting = call.check(|checker| {
        let fitting =
            checker.fitting_fortified(to, call.fortified(), &touch(Write)).min(checker.fitting(from, &touch(Read)));
        // A copy that strays reaches other blocks by chance, its own source among them.
        if operation == Operation::Copy && fitting == length && fit::overlaps(to as u64, from as u64, length as u64) {
            checker.report_overlap(to, from, length, None);
        }
        checker.log(operation, [to, from, length]);
        fitting
    });
    forward_within(call, count_argument, call.unit(), fitting, length)
}

fn copy(call: &mut Invocation, sides: [usize; 2], operation: Operation) -> Next {
    transfer(call, sides.map(|side| call.args[side]), 2, call.bytes(call.args[2]), operation)
}

pub const COPY: Behaviour = Behaviour::new(|call| copy(call, [0, 1], Operation::Copy));
pub const MOVE: Behaviour = Behaviour::new(|call| copy(call, [0, 1], Operation::Move));
/// The source comes first, as in `bcopy`.
pub const MOVE_BACKWARDS: Behaviour = Behaviour::new(|call| copy(call, [1, 0], Operation::Move));

pub const COPY_UNTIL: Behaviour = Behaviour::new(|call| {
    let [to, from, stop, most, ..] = call.args;
    let found = call.call(real!(c"memchr"), [from, stop, most]);
    transfer(call, [to, from], 3, if found == 0 { most } else { found - from + 1 }, Operation::Copy)
});

/// Writes `args[count]` elements of `element` bytes at `args[0]`.
fn set(call: &mut Invocation, count: usize, element: usize) -> Next {
    let (to, length) = (call.args[0], call.args[count].saturating_mul(element));
    let fitting = call.check(|checker| {
        let fitting =
            checker.fitting_fortified(to, call.fortified(), &Touch { can_clamp: true, ..Touch::new(Write, length) });
        checker.log(Operation::Write, [to, 0, length]);
        fitting
    });
    forward_within(call, count, element, fitting, length)
}

pub const SET: Behaviour = Behaviour::new(|call| set(call, 2, call.unit()));
/// The count is the second argument, as in `bzero`.
pub const ZERO: Behaviour = Behaviour::new(|call| set(call, 1, 1));
/// The kernel refuses more entries than there can be descriptors, and touches none.
pub const POLL: Behaviour = Behaviour::new(|call| {
    if call.args[1] <= 1 << 20 || call.fortified() != usize::MAX {
        set(call, 1, size_of::<libc::pollfd>())
    } else {
        Next::Forward
    }
});

/// Compilers compare whole words, so all the bytes count as read even where the first ones differ.
pub const COMPARE: Behaviour = Behaviour::new(|call| {
    let (left, right, length) = (call.args[0], call.args[1], call.bytes(call.args[2]));
    let touch = Touch { can_clamp: true, ..Touch::new(Read, length) };
    let fitting = call.check(|checker| {
        let fitting = checker.fitting(left, &touch).min(checker.fitting(right, &touch));
        checker.log(Operation::Compare, [left, right, length]);
        fitting
    });
    forward_within(call, 2, call.unit(), fitting, length)
});

/// Reads `args[count]` elements of `element` bytes at `args[from]`.
pub fn read(call: &mut Invocation, from: usize, count: usize, element: usize) -> Next {
    let length = call.args[count].saturating_mul(element);
    // Crash handlers and profilers write out whole stacks, as runtimes copy them.
    let touch = Touch { can_clamp: true, copied_from: Some(call.args[from]), ..Touch::new(Read, length) };
    let fitting = call.check(|checker| {
        checker.context.events.expect_delay();
        checker.read(call.args[from], &touch)
    });
    forward_within(call, count, element, fitting, length)
}

/// `write(descriptor, buffer, count)`.
pub const SEND: Behaviour = Behaviour::new(|call| read(call, 1, 2, 1));
/// `fwrite(buffer, size, count)`.
pub const SEND_ITEMS: Behaviour = Behaviour::new(|call| read(call, 0, 2, call.args[1]));
pub const SEARCH_BACKWARDS: Behaviour = Behaviour::new(|call| read(call, 0, 2, 1));

/// What `FD_SET` and its relatives call in a fortified program. It is not told where the set is.
pub const DESCRIPTOR_SET_INDEX: Behaviour = Behaviour::new(|call| {
    let descriptor = call.args[0];
    if descriptor < libc::FD_SETSIZE {
        return Next::Forward;
    }
    let touch = Touch { offset: descriptor / 64 * 8, ..Touch::new(Write, 8) };
    call.check(|checker| checker.fitting_fortified(0, size_of::<libc::fd_set>(), &touch));
    Next::Forward
});
