//! Calls on mutexes, conditions and semaphores. They are frequent, and allocators make them, so they enter the library
//! only for an object that is on the heap and in no live block.
//!
//! The look comes before the call: once a mutex is unlocked, another thread may rightly free it.

use cutrace_format::finding::Access::Write;
use libc::{pthread_cond_t, pthread_mutex_t, sem_t};

use super::{kernel, process};
use crate::check::access::Touch;
use crate::hooks::boundary::{Invocation, Next, Pointer};
use crate::sys;

#[inline(always)]
pub fn is_stale(object: Pointer) -> bool {
    kernel::strays_on_heap(object, 1)
}

pub fn operate(call: &Invocation, object: Pointer, bytes: usize) -> Next {
    if is_stale(object) {
        let errno = sys::errno();
        call.check(|checker| checker.judge_unlogged(object.address(), &Touch::new(Write, bytes)));
        sys::set_errno(errno);
    }
    Next::Forward
}

pub fn wait(call: &Invocation, condition: Pointer, mutex: Pointer) -> Next {
    operate(call, condition, size_of::<pthread_cond_t>());
    operate(call, mutex, size_of::<pthread_mutex_t>());
    process::wait(call)
}

pub fn wait_for_semaphore(call: &Invocation, semaphore: Pointer) -> Next {
    operate(call, semaphore, size_of::<sem_t>());
    process::wait(call)
}
