//! A destination that is filled by a call whose size is known only afterwards.
//!
//! Usually the call writes there and is judged after. When it must be stopped before any damage, and its
//! limit does not rule that out, it writes to a scratch mapping instead, and what fits is copied.

use cutrace_format::event::Operation;
use cutrace_format::options::OnError;

use crate::arch::PAGE;
use crate::check::access::{self, Checker, Touch};
use crate::check::buffer::Buffer;
use crate::env::config;
use crate::heap::span::Kind;
use crate::heap::table;
use crate::hooks::boundary::{Pointer, Scratch};

/// Scratch space for a call with no limit, or a larger one. It costs only the pages that are written.
const LARGEST_SCRATCH: usize = 1 << 30;

const MOST_PAINTED: usize = 64 << 10;

pub struct Landing<'a> {
    destination: Pointer<'a>,
    buffer: Buffer,
    scratch: Option<Scratch>,
}

impl<'a> Landing<'a> {
    /// `limit` is the most bytes that the call may write.
    pub fn prepare(checker: &mut Checker, destination: Pointer<'a>, limit: usize, fortified: usize) -> Self {
        let must_stop_it = config::options().on_error != OnError::Continue || limit > fortified;
        // The kernel would stop at a guard page without telling, and the program would get less than it asked for.
        let is_guarded = table::span_at(destination.address()).is_some_and(|span| span.kind == Kind::Guarded);
        Self::new(checker, destination, limit, fortified, must_stop_it || is_guarded)
    }

    /// For a call that does not tell how much it wrote, so that only the scratch space can show it.
    pub fn prepare_untold(checker: &mut Checker, destination: Pointer<'a>, limit: usize) -> Self {
        Self::new(checker, destination, limit, usize::MAX, true)
    }

    fn new(checker: &mut Checker, destination: Pointer<'a>, limit: usize, fortified: usize, diverts: bool) -> Self {
        let buffer = checker.locate_for_writing(destination.address(), limit, fortified);
        let may_stray = limit > buffer.usable();
        let painted = buffer.usable().min(MOST_PAINTED) + PAGE;
        let scratch = if may_stray && diverts { Scratch::new(limit.min(LARGEST_SCRATCH), painted) } else { None };
        Self { destination, buffer, scratch }
    }

    /// Where the call is to write.
    pub fn target(&self) -> Pointer<'_> {
        self.scratch.as_ref().map_or(self.destination, Scratch::start)
    }

    /// What the call wrote, given what its result tells. Text with a zero in it, or a failed call's partial
    /// result, is longer than that, and the program must get all of it.
    pub fn written(&self, told: usize) -> usize {
        told.max(self.scratch.as_ref().map_or(0, Scratch::changed_bytes))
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
    pub fn deliver(&self, written: usize, delivered: usize, terminator: Option<usize>) {
        if self.is_diverted() {
            self.destination.copy_from(self.target(), delivered);
            if let Some(unit) = terminator.filter(|unit| delivered < written && delivered >= *unit) {
                self.destination.offset(delivered / unit * unit - unit).fill(0, unit);
            }
        }
    }
}
