//! Socket calls that carry an address, or control data, besides their bytes.

use cutrace_format::finding::Access::{self, Read, Write};

use super::vectors::{self, Vectors};
use super::{fills, kernel, memory};
use crate::check::access::{Checker, Touch};
use crate::hooks::boundary::{Argument, Invocation, Message, Next, Pointer, Vector};
use crate::sys;

/// `struct mmsghdr` is a header, and then the count of bytes that its message had.
const ENTRY_BYTES: usize = size_of::<libc::mmsghdr>();
const LENGTH_OFFSET: usize = size_of::<Message>();

/// The kernel refuses a longer one, or in a header cuts it to this.
pub const LONGEST_ADDRESS: u32 = size_of::<libc::sockaddr_storage>() as u32;

fn judge(checker: &mut Checker, access: Access, start: Pointer, bytes: usize) {
    // The kernel refuses a negative length.
    if !start.is_null() && bytes <= i32::MAX as usize {
        checker.judge_unlogged(start.address(), &Touch::new(access, bytes));
    }
}

/// Runs checks after a call, whose `errno` stays.
fn check_afterwards(call: &Invocation, checks: impl FnOnce(&mut Checker)) {
    let errno = sys::errno();
    call.check(checks);
    sys::set_errno(errno);
}

/// The result of a shape that may have left the call to us.
fn result_of(call: &Invocation, next: Next) -> usize {
    if let Next::Return(result) = next { result } else { call.real() }
}

pub fn send_to(call: &mut Invocation, buffer: Pointer, count: Argument<usize>, address: Pointer, length: u32) -> Next {
    if !address.is_null() && length <= LONGEST_ADDRESS {
        call.check(|checker| judge(checker, Read, address, length as usize));
    }
    memory::read(call, buffer, count, 1)
}

pub fn receive_from(
    call: &Invocation,
    socket: i32,
    buffer: Argument<Pointer>,
    limit: usize,
    flags: i32,
    [address, length]: [Pointer; 2],
) -> Next {
    let room = kernel::socket_length(length);
    let result = result_of(call, fills::receive_message(call, socket, buffer, limit, flags));
    if result as isize >= 0 && room != 0 {
        check_afterwards(call, |checker| judge(checker, Write, address, room.min(length.load::<u32>() as usize)));
    }
    Next::Return(result)
}

/// Judges the reading of a header, and gives it unless the kernel will refuse it.
fn read_header<'a>(call: &Invocation, header: Pointer<'a>) -> Option<Message<'a>> {
    call.check(|checker| judge(checker, Read, header, size_of::<Message>()));
    kernel::probe_near(header).load(header)
}

fn judge_sent(checker: &mut Checker, message: Message) {
    judge(checker, Read, message.name, LONGEST_ADDRESS.min(message.name_length) as usize);
    judge(checker, Read, message.control, message.control_length);
}

/// `given` is the header as it was before the call.
fn judge_received(checker: &mut Checker, given: Message, header: Pointer) {
    let received: Message = header.load();
    judge(checker, Write, given.name, given.name_length.min(received.name_length) as usize);
    // The length that is left there counts the padding after the last item, which is not written.
    judge(checker, Write, given.control, received.control_length.saturating_sub(size_of::<usize>() - 1));
}

pub fn send(call: &Invocation, header: Argument<Pointer>) -> Next {
    let Some(message) = read_header(call, *header) else { return Next::Forward };
    call.check(|checker| judge_sent(checker, message));
    vectors::gather(call, Vectors::InMessage(header))
}

pub fn receive(call: &Invocation, header: Argument<Pointer>, flags: i32) -> Next {
    let Some(given) = read_header(call, *header) else { return Next::Forward };
    // With `MSG_TRUNC` the result counts bytes that were thrown away.
    let next =
        if flags & libc::MSG_TRUNC == 0 { vectors::scatter(call, Vectors::InMessage(header)) } else { Next::Forward };
    let result = result_of(call, next);
    if result as isize >= 0 {
        check_afterwards(call, |checker| judge_received(checker, given, *header));
    }
    Next::Return(result)
}

/// How far the kernel writes for so many messages. The last one's padding is left alone.
fn entries_bytes(count: usize) -> usize {
    count.checked_sub(1).map_or(0, |last| last * ENTRY_BYTES + LENGTH_OFFSET + size_of::<u32>())
}

/// Judges the `bytes` that one of several messages has sent or received.
fn judge_vectors(checker: &mut Checker, access: Access, message: Message, mut bytes: usize) {
    judge(checker, Read, message.vectors, message.count * size_of::<Vector>());
    for index in 0..message.count {
        let vector: Vector = message.vectors.offset(index * size_of::<Vector>()).load();
        let touched = vector.length.min(bytes);
        judge(checker, access, vector.start, touched);
        bytes -= touched;
    }
}

/// The kernel stops at the first message that it cannot send, so only the result shows what it has read.
pub fn send_several(call: &Invocation, entries: Pointer) -> Next {
    let result = call.real();
    let sent = (result as i32).max(0) as usize;
    check_afterwards(call, |checker| {
        judge(checker, Write, entries, entries_bytes(sent));
        for entry in (0..sent).map(|index| entries.offset(index * ENTRY_BYTES)) {
            judge_sent(checker, entry.load());
            judge_vectors(checker, Read, entry.load(), entry.offset(LENGTH_OFFSET).load::<u32>() as usize);
        }
    });
    Next::Return(result)
}

pub fn receive_several(call: &Invocation, entries: Pointer, count: u32, flags: i32) -> Next {
    let (mut probe, count) = (kernel::probe_near(entries), count.min(libc::UIO_MAXIOV as u32) as usize);
    let headers: Vec<Message> = (0..count).map_while(|index| probe.load(entries.offset(index * ENTRY_BYTES))).collect();
    let result = call.real();
    let received = (result as i32).max(0) as usize;
    check_afterwards(call, |checker| {
        judge(checker, Write, entries, entries_bytes(received));
        for (index, given) in headers.into_iter().take(received).enumerate() {
            let entry = entries.offset(index * ENTRY_BYTES);
            judge_received(checker, given, entry);
            if flags & libc::MSG_TRUNC == 0 {
                judge_vectors(checker, Write, given, entry.offset(LENGTH_OFFSET).load::<u32>() as usize);
            }
        }
    });
    Next::Return(result)
}
