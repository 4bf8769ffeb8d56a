//! Calls that are told how many bytes to touch.

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{Read, Write};
use cutrace_format::fit;

use crate::check::access::{self, Touch};
use crate::hooks::boundary::{Argument, Invocation, Next, Pointer, relatives};

/// The kernel refuses to poll more entries than there can be descriptors, and touches none.
const MOST_DESCRIPTORS: usize = 1 << 20;

/// Forwards the call, under `--on-error clamp` with its count of elements cut to the bytes that fit.
fn forward_within(
    call: &mut Invocation,
    count: Argument<usize>,
    element: usize,
    fitting: Option<usize>,
    wanted: usize,
) -> Next {
    if let Some(fitting) = fitting.filter(|fitting| *fitting < wanted && access::clamps()) {
        call.set_count(count, fitting / element.max(1));
    }
    Next::Forward
}

fn transfer_bytes(
    call: &mut Invocation,
    operation: Operation,
    [to, from]: [usize; 2],
    count: Argument<usize>,
    length: usize,
) -> Next {
    let touch = |access| Touch { copied_from: Some(from), can_clamp: true, ..Touch::new(access, length) };
    let fitting = call.check(|checker| {
        let writable = checker.fitting_fortified(to, call.fortified(), &touch(Write));
        let fitting = writable.min(checker.fitting(from, &touch(Read)));
        // A copy that strays reaches other blocks by chance, its own source among them.
        if operation == Operation::Copy && fitting == length && fit::overlaps(to as u64, from as u64, length as u64) {
            checker.report_overlap(to, from, length, None);
        }
        checker.log(operation, [to, from, length]);
        fitting
    });
    forward_within(call, count, call.unit(), fitting, length)
}

/// A copy, or a move, whose sides may overlap.
pub fn transfer(
    call: &mut Invocation,
    operation: Operation,
    to: Pointer,
    from: Pointer,
    count: Argument<usize>,
) -> Next {
    transfer_bytes(call, operation, [to.address(), from.address()], count, call.bytes(*count))
}

pub fn copy_until(call: &mut Invocation, to: Pointer, from: Pointer, stop: i32, most: Argument<usize>) -> Next {
    let found = relatives::memchr(from, stop, *most);
    let length = if found.is_null() { *most } else { found.address() - from.address() + 1 };
    transfer_bytes(call, Operation::Copy, [to.address(), from.address()], most, length)
}

/// `swab` does nothing for a negative count, and leaves an odd count's last byte alone.
pub fn swap_pairs(call: &mut Invocation, to: Pointer, from: Pointer, count: Argument<usize>) -> Next {
    let length = (*count as isize).max(0) as usize / 2 * 2;
    transfer_bytes(call, Operation::Move, [to.address(), from.address()], count, length)
}

fn write_elements(call: &mut Invocation, to: Pointer, count: Argument<usize>, element: usize) -> Next {
    let length = count.saturating_mul(element);
    let touch = Touch { can_clamp: true, ..Touch::new(Write, length) };
    let fitting = call.check(|checker| {
        let fitting = checker.fitting_fortified(to.address(), call.fortified(), &touch);
        checker.log(Operation::Write, [to.address(), 0, length]);
        fitting
    });
    forward_within(call, count, element, fitting, length)
}

pub fn set(call: &mut Invocation, to: Pointer, count: Argument<usize>) -> Next {
    write_elements(call, to, count, call.unit())
}

/// A sort looks at every element, unless there is only one.
pub fn sort(call: &mut Invocation, array: Pointer, count: Argument<usize>, element: usize) -> Next {
    if *count < 2 { Next::Forward } else { write_elements(call, array, count, element) }
}

pub fn poll(call: &mut Invocation, entries: Pointer, count: Argument<usize>) -> Next {
    if *count > MOST_DESCRIPTORS && call.fortified() == usize::MAX {
        return Next::Forward;
    }
    write_elements(call, entries, count, size_of::<libc::pollfd>())
}

/// Compilers compare whole words, so all the bytes count as read even where the first ones differ.
pub fn compare(call: &mut Invocation, left: Pointer, right: Pointer, count: Argument<usize>) -> Next {
    let (left, right, length) = (left.address(), right.address(), call.bytes(*count));
    let touch = Touch { can_clamp: true, ..Touch::new(Read, length) };
    let fitting = call.check(|checker| {
        let fitting = checker.fitting(left, &touch).min(checker.fitting(right, &touch));
        checker.log(Operation::Compare, [left, right, length]);
        fitting
    });
    forward_within(call, count, call.unit(), fitting, length)
}

/// Reads `count` elements of `element` bytes.
pub fn read(call: &mut Invocation, from: Pointer, count: Argument<usize>, element: usize) -> Next {
    let length = count.saturating_mul(element);
    // Crash handlers and profilers write out whole stacks, as runtimes copy them.
    let touch = Touch { can_clamp: true, copied_from: Some(from.address()), ..Touch::new(Read, length) };
    let fitting = call.check(|checker| {
        checker.context.events.expect_delay();
        checker.read(from.address(), &touch)
    });
    forward_within(call, count, element, fitting, length)
}

/// What `FD_SET` and its relatives call in a fortified program. It is not told where the set is.
pub fn index_descriptor_set(call: &Invocation, descriptor: usize) -> Next {
    if descriptor >= libc::FD_SETSIZE {
        let word = size_of::<libc::c_long>();
        let touch = Touch { offset: descriptor / (8 * word) * word, ..Touch::new(Write, word) };
        call.check(|checker| checker.fitting_fortified(0, size_of::<libc::fd_set>(), &touch));
    }
    Next::Forward
}
