//! Calls that hand a path to the kernel, which answers a bad pointer with an error.

use cutrace_format::event::Operation;

use super::reads::touch;
use crate::arch::PAGE;
use crate::check::access::Checker;
use crate::check::buffer::{Buffer, Home};
use crate::cuda::dump;
use crate::heap::zones;
use crate::hooks::boundary::{Invocation, Next, Pointer, Probe};
use crate::sys::memory::read_available;

/// Asks the kernel nothing about the first page of a buffer that is known to be there.
pub(super) fn probe_for(buffer: &Buffer) -> Probe {
    let is_plain = matches!(buffer.home, Home::Heap | Home::Frame(_))
        && (1..=PAGE).contains(&buffer.room)
        && !zones::may_be_protected();
    if is_plain { Probe::knowing(buffer.address) } else { Probe::default() }
}

/// How many bytes the kernel reads of a string, of which it takes no more than `most`.
pub(super) fn reach(probe: &mut Probe, string: Pointer, most: usize, is_in_heap: bool) -> usize {
    match probe.string_length(string, most) {
        Ok(length) => length + 1,
        // What stopped it there is a guard page, which is one byte too far.
        Err(readable) if is_in_heap && readable < most => readable + 1,
        Err(readable) => readable,
    }
}

pub(super) fn judge(call: &Invocation, checker: &mut Checker, path: Pointer) {
    let buffer = checker.locate(path.address(), usize::MAX);
    let length = reach(&mut probe_for(&buffer), path, libc::PATH_MAX as usize, matches!(buffer.home, Home::Heap));
    checker.judge(&buffer, &touch(call, path, length));
    dump::notice_path(length.saturating_sub(1), || read_available(path.address(), length - 1));
    checker.context.events.expect_delay();
    checker.log(Operation::Read, [path.address(), 0, length]);
}

pub fn read(call: &Invocation, paths: &[Pointer]) -> Next {
    call.check(|checker| paths.iter().for_each(|path| judge(call, checker, *path)));
    Next::Forward
}
