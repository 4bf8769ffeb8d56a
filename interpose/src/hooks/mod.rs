//! The exported functions.
//!
//! `tables` has one row for each symbol. A row names a [`Behaviour`] from `shapes`, which says what the
//! call reads and writes. The busiest calls first try a path in `quick`.

#[macro_use]
mod row;
#[cfg(not(test))]
mod cold;
mod cuda;
mod invocation;
mod malloc;
mod quick;
mod shapes;
mod tables;

use crate::arch::Registers;
use crate::arch::stubs::SavedCall;
use crate::arch::variadic::VaList;
use invocation::{Invocation, Next};
use row::{Behaviour, Hook};

#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn constructor() {
        crate::lifecycle::start::in_constructor();
        cold::resolve();
    }
    constructor
};

dispatcher!(save_and_dispatch, dispatch);

/// Runs a row for its entry point. Returns the function to jump to, or 0 to return `saved.result`.
extern "C" fn dispatch(saved: &mut SavedCall, hook: &'static Hook) -> usize {
    let mut call = Invocation::new(hook, saved.args, saved.caller(), VaList::after(saved, 0));
    match (hook.behaviour.run)(&mut call) {
        Next::Forward => {
            saved.args = call.args;
            hook.real.address()
        }
        Next::Return(result) => {
            saved.result = result;
            0
        }
    }
}

/// Runs a row for a quick path that has given up.
///
/// # Safety
/// The arguments are those of an entry point that has yet to return.
#[inline(never)]
unsafe fn run_in_full(a: usize, b: usize, c: usize, d: usize, sp: usize, fp: usize, hook: &'static Hook) -> usize {
    // SAFETY: the caller's promise.
    let caller = unsafe { Registers::of_caller(sp, fp) };
    let mut call = Invocation::new(hook, [a, b, c, d, 0, 0], caller, VaList::of(&[]));
    match (hook.behaviour.run)(&mut call) {
        Next::Forward => call.real(),
        Next::Return(result) => result,
    }
}
