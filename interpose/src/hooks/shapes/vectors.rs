//! Calls that take an array of `iovec`.

use std::mem::offset_of;

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{Read, Write};
use libc::msghdr;

use super::landing::Landing;
use crate::arch::WORD;
use crate::check::access::{self, Touch};
use crate::hooks::{Behaviour, Invocation, Next};
use crate::sys;
use crate::sys::memory::read_available;

/// An `iovec`: an address and a length.
type Vector = [usize; 2];

/// How the second argument leads to the vectors.
#[derive(Clone, Copy)]
enum Passed {
    /// It is their array, and the third counts them.
    Directly,
    InMessage,
}

/// The kernel answers a bad pointer with an error, so these are read only as far as is safe.
fn words(address: usize, count: usize) -> Option<Vec<usize>> {
    let bytes = Some(read_available(address, count * WORD)).filter(|bytes| bytes.len() == count * WORD)?;
    Some(bytes.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)).collect())
}

impl Passed {
    /// `None` where the kernel will refuse them.
    fn vectors(self, call: &Invocation) -> Option<Vec<Vector>> {
        let [array, count] = match self {
            Self::Directly => [call.args[1], call.count(2)],
            Self::InMessage => {
                *words(call.args[1], size_of::<msghdr>() / WORD)?[offset_of!(msghdr, msg_iov) / WORD..].first_chunk()?
            }
        };
        let words = (count <= libc::UIO_MAXIOV as usize).then(|| words(array, 2 * count))??;
        let vectors: &[Vector] = words.as_chunks().0;
        vectors.iter().all(|[_, length]| *length <= isize::MAX as usize).then(|| vectors.to_vec())
    }

    /// Calls the real function with these vectors in place of the program's.
    fn call_with(self, call: &mut Invocation, vectors: &[Vector], receives: bool) -> usize {
        let Self::InMessage = self else {
            (call.args[1], call.args[2]) = (vectors.as_ptr() as usize, vectors.len());
            return call.real();
        };
        let original = call.args[1] as *mut msghdr;
        // SAFETY: `vectors` has read the header, and a call that receives would write it.
        unsafe {
            let given = original.read_unaligned();
            let mut message = msghdr { msg_iov: vectors.as_ptr() as *mut _, msg_iovlen: vectors.len(), ..given };
            call.args[1] = &raw mut message as usize;
            let result = call.real();
            if receives && result as isize >= 0 {
                original.write_unaligned(msghdr { msg_iov: given.msg_iov, msg_iovlen: given.msg_iovlen, ..message });
            }
            result
        }
    }
}

/// Clamped, it sends what comes before the first stray byte.
fn gather(call: &mut Invocation, passed: Passed) -> Next {
    let Some(mut vectors) = passed.vectors(call) else { return Next::Forward };
    let first_cut = call.check(|checker| {
        checker.context.events.expect_delay();
        let mut first_cut = None;
        for (index, &[address, length]) in vectors.iter().enumerate() {
            let touch = Touch { copied_from: Some(address), can_clamp: true, ..Touch::new(Read, length) };
            let fitting = checker.fitting(address, &touch);
            checker.log(Operation::Read, [address, 0, length]);
            first_cut = first_cut.or((fitting < length).then_some((index, fitting)));
        }
        first_cut
    });
    let Some((index, fitting)) = first_cut.flatten().filter(|_| access::clamps()) else { return Next::Forward };
    vectors[index][1] = fitting;
    Next::Return(passed.call_with(call, &vectors[..=index], false))
}

/// Clamped, it counts what came before the first stray byte.
fn scatter(call: &mut Invocation, passed: Passed) -> Next {
    let Some(vectors) = passed.vectors(call) else { return Next::Forward };
    let landings = call.check(|checker| {
        let prepare = |&[address, length]: &Vector| (Landing::prepare(checker, address, length, usize::MAX), length);
        vectors.iter().map(prepare).collect::<Vec<_>>()
    });
    let Some(landings) = landings else { return Next::Forward };
    let result = if landings.iter().any(|(landing, _)| landing.is_diverted()) {
        let targets: Vec<_> = landings.iter().map(|(landing, length)| [landing.target(), *length]).collect();
        passed.call_with(call, &targets, true)
    } else {
        call.real()
    };
    let (errno, mut done, mut first_cut) = (sys::errno(), 0, None);
    for (landing, length) in &landings {
        let written = (*length).min((result as isize).max(0) as usize - done);
        let judged = call.check(|checker| {
            checker.context.events.expect_delay();
            landing.judge(checker, Touch::new(Write, written))
        });
        let delivered = judged.unwrap_or(written);
        landing.deliver(call, written, delivered, None);
        first_cut = first_cut.or((delivered < written).then_some(done + delivered));
        done += written;
    }
    sys::set_errno(errno);
    Next::Return(first_cut.unwrap_or(result))
}

/// `readv(descriptor, vectors, count)`.
pub const SCATTER: Behaviour = Behaviour::new(|call| scatter(call, Passed::Directly));
pub const GATHER: Behaviour = Behaviour::new(|call| gather(call, Passed::Directly));
/// `recvmsg(descriptor, message, flags)`. With `MSG_TRUNC` the result counts bytes that were thrown away.
pub const SCATTER_MESSAGE: Behaviour = Behaviour::new(|call| {
    if call.args[2] as i32 & libc::MSG_TRUNC == 0 { scatter(call, Passed::InMessage) } else { Next::Forward }
});
pub const GATHER_MESSAGE: Behaviour = Behaviour::new(|call| gather(call, Passed::InMessage));
