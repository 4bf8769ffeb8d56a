//! The exported functions.
//!
//! `tables` has a row for each kind of symbol. A row hands the call's arguments, typed by `boundary`, to a function
//! of `shapes`, which says what the call reads and writes. The busiest calls first try a path in `quick`.

#[macro_use]
mod row;
mod boundary;
mod checkpoint;
#[cfg(not(test))]
mod cold;
#[cfg_attr(target_pointer_width = "32", path = "cuda/absent.rs")]
mod cuda;
mod debugger;
mod malloc;
mod quick;
mod shapes;
mod tables;
#[cfg(all(target_arch = "x86", not(test)))]
mod typed;

use crate::arch::arguments::Arguments;
use crate::arch::stubs::SavedCall;
use crate::arch::variadic::VaList;
use crate::arch::{Registers, WORD};
use crate::check::trap;
use crate::env::locals;
use crate::sys::memory;
use boundary::{Invocation, Next, Parameters};
use debugger::Exit;
use row::Hook;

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
dispatcher!(save_and_dispatch_for_structure, dispatch, returning a structure);

/// Runs a row for its entry point. Returns the function to jump to, or 0 to return `saved.result`.
///
/// # Safety
/// `saved` is what the hook's entry point has saved of a call that is running.
unsafe extern "C" fn dispatch(saved: &mut SavedCall, hook: &'static Hook) -> usize {
    saved.fetch_arguments(|page| locals::is_in_live_frame(page) || memory::is_writable(page));
    // SAFETY: the saved call is one of the hook's symbol, and waits for us to return.
    let mut call = unsafe { Invocation::new(hook, saved.arguments, saved.caller()) };
    // SAFETY: these are that call's arguments, which stay where they were saved.
    match unsafe { run_row(&mut call, Parameters::new(&saved.arguments, VaList::of(saved))) } {
        Exit::Through(exit) => {
            saved.replace_arguments(call.arguments());
            exit
        }
        Exit::Plain(Next::Forward) => {
            saved.replace_arguments(call.arguments());
            hook.real.address()
        }
        Exit::Plain(Next::Return(result)) => {
            saved.result = result;
            0
        }
    }
}

/// Runs a row for a quick path that has given up.
///
/// # Safety
/// `caller` is calling the hook's symbol with these arguments.
#[inline(never)]
unsafe fn run_in_full(arguments: Arguments, caller: Registers, hook: &'static Hook) -> usize {
    // SAFETY: the call is one of the hook's symbol, and waits for us to return.
    let mut call = unsafe { Invocation::new(hook, arguments, caller) };
    // SAFETY: these are that call's arguments. No function with a quick path is variadic, so none needs a list.
    match unsafe { run_row(&mut call, Parameters::new(&arguments, VaList::at(0))) } {
        Exit::Plain(Next::Forward) => call.real(),
        Exit::Plain(Next::Return(result)) => result,
        Exit::Through(exit) => {
            // SAFETY: that is the entry point's return address, and `exit` goes on in the caller.
            unsafe { ((caller.sp - WORD) as *mut usize).write_volatile(exit) };
            0
        }
    }
}

/// # Safety
/// `parameters` are those of `call`.
#[inline(always)]
unsafe fn run_row(call: &mut Invocation, parameters: Parameters) -> Exit {
    // SAFETY: the row is that of the call.
    let shape = |call: &mut Invocation| unsafe { (call.hook().run)(call, parameters) };
    if trap::is_on() { debugger::run(call, shape) } else { Exit::Plain(shape(call)) }
}
