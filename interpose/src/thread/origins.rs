//! Records where each thread was created, for the findings that involve more than one.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cutrace_format::StackId;
use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension::Extension;

use super::context::Context;
use super::log::define_stack;
use crate::env::locals;
use crate::trace::{clock, records};

/// A server may start a thread for each request, and must not fill the room for stacks with those.
const MOST_RECORDED: u32 = 16384;

static RECORDED: AtomicU32 = AtomicU32::new(0);

/// The stack of a thread that is about to start another, or 0 if that is not to be recorded.
pub fn of_new_thread(context: &mut Context) -> StackId {
    if RECORDED.fetch_update(Relaxed, Relaxed, |count| (count < MOST_RECORDED).then_some(count + 1)).is_err() {
        return 0;
    }
    let stack = context.stack();
    define_stack(stack);
    stack
}

/// For the new thread, which alone knows its id in time.
#[inline(never)]
pub fn record(creator: u32, stack: StackId) {
    if stack != 0 {
        let (thread, micros) = (locals::thread_id().get(), clock::micros());
        records::append_alone(ChunkKind::Definitions, &Extension::Thread { thread, creator, stack, micros });
    }
}
