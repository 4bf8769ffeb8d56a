//! A destination that is filled by a call whose size is known only afterwards.
//!
//! Usually the call writes there and is judged after. When it must be stopped before any damage, and its
//! limit does not rule that out, it writes to a scratch mapping instead, and what fits is copied.

use cutrace_format::event::Operation;
use cutrace_format::options::OnError;

use crate::check::access::{self, Checker, Touch};
use crate::check::buffer::{Buffer, Home};
use crate::hooks::Invocation;
use crate::process::config;
use crate::sys::memory::Mapping;

/// Scratch space for a call with no limit, or a larger one. It costs only the pages that are written.
const LARGEST_SCRATCH: usize = 1 << 30;

pub struct Landing {
    buffer: Buffer,
    scratch: Option<Mapping>,
}

impl Landing {
    /// `limit` is the most bytes that the call may write.
    pub fn prepare(checker: &mut Checker, address: usize, limit: usize, fortified: usize) -> Self {
        let mut buffer = checker.locate(address, fortified);
        let may_stray = limit > buffer.usable();
        let must_stop_it = config::options().on_error != OnError::Continue || limit > fortified;
        let scratch = (may_stray && must_stop_it).then(|| Mapping::scratch(limit.min(LARGEST_SCRATCH)).ok()).flatten();
        if may_stray && matches!(buffer.home, Home::Frame(_)) {
            buffer.held_stack = Some(checker.context.stack());
        }
        Self { buffer, scratch }
    }

    /// Where the call is to write.
    pub fn target(&self) -> usize {
        self.scratch.as_ref().map_or(self.buffer.address, Mapping::start)
    }

    pub fn is_diverted(&self) -> bool {
        self.scratch.is_some()
    }

    /// Judges and logs what was written, and returns how many of its bytes the program is to get.
    pub fn judge(&self, checker: &mut Checker, touch: Touch) -> usize {
        let fitting = checker.judge(&self.buffer, &Touch { can_clamp: self.is_diverted(), ..touch });
        checker.log(Operation::Write, [self.buffer.address, 0, touch.length]);
        if self.is_diverted() && access::clamps() { fitting } else { touch.length }
    }

    /// Copies `delivered` of the `written` bytes out of the scratch space. Text that is cut keeps a terminator of `unit` bytes.
    pub fn deliver(&self, call: &Invocation, written: usize, delivered: usize, terminator: Option<usize>) {
        if self.is_diverted() {
            call.copy(self.buffer.address, self.target(), delivered);
            if let Some(unit) = terminator.filter(|unit| delivered < written && delivered >= *unit) {
                call.zero(self.buffer.address + delivered / unit * unit - unit, unit);
            }
        }
    }
}
