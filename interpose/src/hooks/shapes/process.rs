//! Calls that change what the library must know or do: exec, exit, sandboxes and the loader.

use std::ffi::CStr;

use super::signals;
use crate::arch::variadic::Class;
use crate::check::{allocators, frees};
use crate::crash;
use crate::env::environment::with_words;
use crate::env::identity::{self, StringArray};
use crate::env::{config, process};
use crate::heap::{table, zones};
use crate::hooks::invocation::List;
use crate::hooks::{Behaviour, Invocation, Next, cuda};
use crate::lifecycle::{self, ensure_started, exit, fork};
use crate::loader::modules;
use crate::loader::symbols::{Real, real};
use crate::sys::sandbox;
use crate::thread::masks;
use crate::trace::clock;

/// Calls `function` with the environment at `args[index]` made right for the new program.
fn with_environment<const N: usize>(call: &Invocation, function: &Real, mut args: [usize; N], index: usize) -> usize {
    ensure_started();
    let original = args[index] as StringArray;
    let start = |environment: StringArray| {
        args[index] = environment as usize;
        crash::passing_signals_on(|| call.call(function, args))
    };
    // SAFETY: the program passed it as an environment.
    unsafe { config::get().inheritance.apply(original, start) }
}

/// The argument with this index is the new program's environment.
pub const fn spawn<const ENVIRONMENT: usize>() -> Behaviour {
    Behaviour::new(|call| Next::Return(with_environment(call, &call.hook().real, call.args, ENVIRONMENT)))
}

/// The same for a call that replaces this program.
pub const fn replace<const ENVIRONMENT: usize>() -> Behaviour {
    Behaviour::new(|call| {
        exit::before_exec();
        (spawn::<ENVIRONMENT>().run)(call)
    })
}

fn exec(call: &Invocation, searches: bool, arguments: usize, environment: usize) -> usize {
    exit::before_exec();
    with_environment(
        call,
        if searches { real!(c"execvpe") } else { real!(c"execve") },
        [call.args[0], arguments, environment],
        2,
    )
}

/// The arguments are listed up to a null, which the environment follows if `has_environment`.
fn exec_listed(call: &Invocation, searches: bool, has_environment: bool) -> Next {
    let listed = || {
        let mut list = call.list(0, List::Inline);
        std::iter::repeat_with(move || call.word_at(list.advance(Class::Integer)))
    };
    let count = listed().take_while(|argument| *argument != 0).count();
    let environment =
        has_environment.then(|| listed().nth(count + 1)).flatten().unwrap_or(identity::environment_array() as usize);
    let result = with_words(count + 1, &mut |array| {
        array.iter_mut().zip(listed().take(count)).for_each(|(slot, argument)| *slot = argument);
        exec(call, searches, array.as_ptr() as usize, environment)
    });
    result.map_or(Next::Forward, Next::Return)
}

pub const EXECV: Behaviour =
    Behaviour::new(|call| Next::Return(exec(call, false, call.args[1], identity::environment_array() as usize)));
pub const EXECVP: Behaviour =
    Behaviour::new(|call| Next::Return(exec(call, true, call.args[1], identity::environment_array() as usize)));
pub const EXECL: Behaviour = Behaviour::new(|call| exec_listed(call, false, false));
pub const EXECLP: Behaviour = Behaviour::new(|call| exec_listed(call, true, false));
pub const EXECLE: Behaviour = Behaviour::new(|call| exec_listed(call, false, true));

pub const EXIT_AT_ONCE: Behaviour = Behaviour::new(|call| {
    if process::has_started() {
        exit::finish(call.args[0] as i32, false);
    }
    Next::Forward
});

/// Ours must be the first handlers that are registered.
pub const REGISTER_FORK_HANDLERS: Behaviour = Behaviour::new(|_| {
    fork::register_handlers();
    Next::Forward
});

/// `filter` is `None` for strict mode.
fn before_sandbox(call: &Invocation, filter: Option<usize>) -> Next {
    // A forked child can still start its trace.
    drop(lifecycle::enter(call.caller));
    filter.map_or_else(sandbox::expect_strict_mode, sandbox::expect_filter);
    clock::stop_if_forbidden();
    Next::Forward
}

fn prctl(call: &Invocation, [option, mode, filter]: [usize; 3]) -> Next {
    match (option as i32, mode as u32) {
        (libc::PR_SET_TSC, mode) if mode as i32 == libc::PR_TSC_SIGSEGV => {
            ensure_started();
            clock::stop();
            Next::Forward
        }
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) => before_sandbox(call, None),
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER) => before_sandbox(call, Some(filter)),
        _ => Next::Forward,
    }
}

pub const PRCTL: Behaviour = Behaviour::new(|call| prctl(call, [call.args[0], call.args[1], call.args[2]]));

pub const SYSCALL: Behaviour = Behaviour::new(|call| {
    let [number, first, second, third, ..] = call.args;
    match (number as i64, first as u32) {
        // libseccomp asks for strict mode with a bad flag, to learn whether the call exists.
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_STRICT) if second as u32 == 0 => before_sandbox(call, None),
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER) => before_sandbox(call, Some(third)),
        (libc::SYS_prctl, _) => prctl(call, [first, second, third]),
        (libc::SYS_rt_sigprocmask, _) => (signals::OTHER_MASK_CALL.run)(call),
        (libc::SYS_execve | libc::SYS_execveat, _) => Next::Return(crash::passing_signals_on(|| call.real())),
        _ => Next::Forward,
    }
});

pub const PROTECT: Behaviour = Behaviour::new(|call| {
    if table::heap_span_at(call.args[0]).is_some() {
        zones::expect_protection();
    }
    Next::Forward
});

pub const OPEN_LIBRARY: Behaviour = Behaviour::new(|call| {
    if call.args[1] as i32 & libc::RTLD_DEEPBIND != 0 {
        drop(lifecycle::enter(call.caller));
        allocators::expect_deep_binding();
        // The plugin could unblock a fault's signal unseen.
        masks::give_up();
    }
    Next::Forward
});

/// `dlsym` looks at its caller, so every name that is not replaced is forwarded.
pub const FIND_SYMBOL: Behaviour = Behaviour::new(|call| {
    let [handle, name, ..] = call.args;
    let is_library = ![libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&(handle as *mut _));
    if name == 0 || !process::has_started() && !is_library {
        return Next::Forward;
    }
    // SAFETY: the program passed it as a name.
    let name = unsafe { CStr::from_ptr(name as *const _) };
    if is_library && let Some(_context) = lifecycle::enter(call.caller) {
        // A plugin's variables may be passed to a hook before its code has called one.
        modules::rescan_if_changed();
        if allocators::is_allocator_name(name) {
            allocators::expect_direct_lookups();
        } else if name.to_bytes().starts_with(b"_Zn") || name.to_bytes().starts_with(b"_Zd") {
            frees::expect_mixed_families();
        } else if [c"sigprocmask", c"pthread_sigmask"].contains(&name) {
            masks::give_up();
        }
    }
    // Another interposer asks for the next function, and would be sent back to us.
    if handle != libc::RTLD_NEXT as usize && cuda::replaces(name) {
        return Next::Return(cuda::substitute(name, call.real()));
    }
    Next::Forward
});
