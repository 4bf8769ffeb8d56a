//! `getpwnam_r` and its relatives, which fill a structure with pointers into a buffer.
//!
//! They do not say how much of the buffer they have used, but the last of the structure's strings shows it.

use cutrace_format::finding::Access::Write;

use super::structures::{self, Part};
use crate::arch::WORD;
use crate::check::access::Touch;
use crate::hooks::boundary::{Invocation, Next, Pointer};
use crate::sys;

pub struct Lookup<'a> {
    /// The size of the structure.
    pub bytes: usize,
    pub buffer: Pointer<'a>,
    pub limit: usize,
    /// The call leaves the structure's address here if it finds an entry.
    pub found: Pointer<'a>,
}

impl<'a> Lookup<'a> {
    pub fn of<T>(buffer: Pointer<'a>, limit: usize, found: Pointer<'a>) -> Self {
        Self { bytes: size_of::<T>(), buffer, limit, found }
    }

    fn used_bytes(&self, call: &Invocation, entry: Pointer) -> usize {
        let end_of_field = |offset: usize| {
            let field: Pointer = entry.offset(offset).load();
            let start = field.address().wrapping_sub(self.buffer.address());
            if start < self.limit { start + call.length(field, self.limit - start - 1) + 1 } else { 0 }
        };
        (0..self.bytes).step_by(WORD).map(end_of_field).max().unwrap_or(0)
    }
}

pub fn look_up(call: &Invocation, parts: &[Part], lookup: Lookup) -> Next {
    structures::touch(call, parts);
    let (result, errno) = (call.real(), sys::errno());
    if result as i32 == 0
        && let Some(entry) = lookup.found.load::<Pointer>().non_null()
    {
        let touch = Touch { limit: Some(lookup.limit), ..Touch::new(Write, lookup.used_bytes(call, entry)) };
        call.check(|checker| checker.judge_unlogged(lookup.buffer.address(), &touch));
    }
    sys::set_errno(errno);
    Next::Return(result)
}
