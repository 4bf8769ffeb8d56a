//! Logs a call together with the definition of its stack.
//!
//! An event's *origin* is its whole stack's id where the call changes the heap, and its return address otherwise.

#![forbid(unsafe_code)]

use cutrace_format::StackId;
use cutrace_format::chunk::ChunkKind;
use cutrace_format::event::Operation;
use cutrace_format::record::{Frame, Record};

use super::state::ThreadState;
use crate::trace::call::Call;
use crate::trace::events::Action;
use crate::trace::records;
use crate::unwind::intern;
use crate::unwind::python::lines;

/// Makes sure that the current trace defines this stack.
pub fn define_stack(stack: StackId) {
    intern::log(stack, |record| {
        if let Record::Stacks { chain, .. } = record {
            define_lines(chain.iter().map(|(_, frame)| *frame), ChunkKind::Definitions);
        }
        records::append(record);
    });
}

/// Makes sure that the current trace defines the Python lines among these frames, in chunks of this kind.
pub fn define_lines(frames: impl Iterator<Item = Frame>, kind: ChunkKind) {
    for line in frames.filter_map(lines::of).filter(|line| line.is_new_to_trace(kind)) {
        records::append_alone(kind, &line.definition());
    }
}

impl ThreadState {
    /// Like [`log`](Self::log), with the usual case inlined.
    #[inline(always)]
    pub fn log_quickly(&mut self, call: &'static Call, operation: Operation, origin: usize, values: [usize; 3]) {
        if !self.events.try_log(Action::new(call, operation), origin, values) {
            self.log_slowly(call, operation, origin, values[0], values[1], values[2]);
        }
    }

    /// Takes its arguments one by one, so that the fast path need not lay them out in memory.
    #[cold]
    #[inline(never)]
    fn log_slowly(
        &mut self,
        call: &'static Call,
        operation: Operation,
        origin: usize,
        first: usize,
        second: usize,
        size: usize,
    ) {
        self.log(Action::new(call, operation), origin, [first, second, size]);
    }

    #[inline]
    pub fn log(&mut self, action: Action, origin: usize, values: [usize; 3]) {
        let mut defined_stack = || {
            let stack = if action.changes_heap() { origin as StackId } else { self.stacks.site(origin) };
            define_stack(stack);
            stack
        };
        self.events.log(action, origin, values, &mut defined_stack);
    }
}
