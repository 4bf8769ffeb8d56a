//! Calls that take an array of `iovec`. They are judged, but never cut to fit.

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{self, Read, Write};

use crate::arch::WORD;
use crate::check::access::Touch;
use crate::hooks::{Behaviour, Invocation, Next};
use crate::sys::memory::read_available;

/// The kernel answers a bad pointer with an error, so these are read only as far as is safe.
fn words(address: usize, count: usize) -> Vec<usize> {
    read_available(address, count * WORD).as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)).collect()
}

/// Judges the first `bytes` of the vectors.
fn judge(call: &Invocation, (array, count): (usize, usize), access: Access, mut bytes: usize) {
    let vectors = words(array, if count <= libc::UIO_MAXIOV as usize { 2 * count } else { 0 });
    call.check(|checker| {
        checker.context.events.expect_delay();
        for &[address, length] in vectors.as_chunks().0.iter().filter(|[_, length]| *length <= isize::MAX as usize) {
            let length = length.min(bytes);
            checker.fitting(
                address,
                &Touch { copied_from: (access == Read).then_some(address), ..Touch::new(access, length) },
            );
            checker.log(if access == Read { Operation::Read } else { Operation::Write }, [address, 0, length]);
            bytes -= length;
        }
    });
}

fn gather(call: &Invocation, vectors: (usize, usize)) -> Next {
    judge(call, vectors, Read, usize::MAX);
    Next::Forward
}

fn scatter(call: &Invocation, vectors: (usize, usize)) -> Next {
    let result = call.real();
    judge(call, vectors, Write, (result as isize).max(0) as usize);
    Next::Return(result)
}

fn of_message(call: &Invocation) -> (usize, usize) {
    let fields = words(call.args[1].wrapping_add(std::mem::offset_of!(libc::msghdr, msg_iov)), 2);
    fields.first_chunk().map_or((0, 0), |&[array, count]| (array, count))
}

/// `readv(descriptor, vectors, count)`.
pub const SCATTER: Behaviour = Behaviour::new(|call| scatter(call, (call.args[1], call.count(2))));
pub const GATHER: Behaviour = Behaviour::new(|call| gather(call, (call.args[1], call.count(2))));
/// `recvmsg(descriptor, message, flags)`. With `MSG_TRUNC` the result counts bytes that were thrown away.
pub const SCATTER_MESSAGE: Behaviour = Behaviour::new(|call| {
    if call.args[2] as i32 & libc::MSG_TRUNC == 0 { scatter(call, of_message(call)) } else { Next::Forward }
});
pub const GATHER_MESSAGE: Behaviour = Behaviour::new(|call| gather(call, of_message(call)));
