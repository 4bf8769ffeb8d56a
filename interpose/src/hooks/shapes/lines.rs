//! `getline` and `getdelim`, which believe what they are told of their block's size.

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::Write;

use super::allocation;
use crate::arch::WORD;
use crate::check::access::{self, Checker, Touch};
use crate::check::buffer::{Buffer, Home};
use crate::check::frees::Claim;
use crate::heap::word::Family;
use crate::hooks::boundary::{Argument, Invocation, Lent, Next, Pointer};
use crate::sys;

fn judge(call: &Invocation, checker: &mut Checker, buffer: &Buffer, line: Pointer, length: usize, claimed: usize) {
    let can_clamp = line.address() != buffer.address;
    let touch = Touch { limit: Some(claimed), can_clamp, ..Touch::of_text(Write, call.text(line, length + 1)) };
    checker.judge(buffer, &touch);
    checker.log(Operation::Write, [buffer.address, 0, touch.length]);
}

/// Reads into a new block, which the program gets in place of its own as if that had grown.
fn read_into_new_block(call: &Invocation, line: Argument<Pointer>, size: Argument<Pointer>, buffer: &Buffer) -> Next {
    let (old, claimed): (usize, usize) = (line.load(), size.load());
    let mut capacity = 0usize;
    line.store(0usize);
    let result = call.real_call().with(size, Lent::of_mut(&mut capacity)).run();
    let (new, errno): (Pointer, _) = (line.load(), sys::errno());
    if result < claimed {
        call.check(|checker| judge(call, checker, buffer, new, result, claimed));
    }
    size.store(capacity);
    if matches!(buffer.home, Home::Heap) && buffer.room != 0 {
        allocation::release(call, old, Claim::of(Family::Malloc));
    }
    sys::set_errno(errno);
    Next::Return(result)
}

/// `line` points to the block's address, and `size` to its size.
pub fn read(call: &Invocation, line: Argument<Pointer>, size: Argument<Pointer>) -> Next {
    if line.is_null() || size.is_null() {
        return Next::Forward;
    }
    let (block, claimed): (Pointer, usize) = (line.load(), size.load());
    let located = call.check(|checker| {
        checker.context.events.expect_delay();
        for variable in [line, size] {
            checker.judge_unlogged(variable.address(), &Touch::new(Write, WORD));
        }
        let is_safe = block.is_null() || checker.is_known_to_fit(Write, block.address(), claimed);
        if is_safe { None } else { Some(checker.locate_for_writing(block.address(), claimed, usize::MAX)) }
    });
    let Some(buffer) = located.flatten() else { return Next::Forward };
    if access::clamps() && claimed > buffer.room && matches!(buffer.home, Home::Heap) {
        return read_into_new_block(call, line, size, &buffer);
    }
    let (result, errno) = (call.real(), sys::errno());
    // A longer line went into a block that libc has grown.
    if result < claimed {
        call.check(|checker| judge(call, checker, &buffer, block, result, claimed));
    }
    sys::set_errno(errno);
    Next::Return(result)
}
