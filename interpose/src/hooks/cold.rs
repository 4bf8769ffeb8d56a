//! Rare calls with a fixed signature, whose real function always exists.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use cutrace_format::StackId;
use cutrace_format::finding::Access::{self, Read, Write};
use libc::{FILE, pthread_attr_t, pthread_t, stack_t};
#[cfg(not(target_arch = "x86"))]
use redhook::{hook, real};

use super::boundary::{Pointer, Probe};
use super::shapes::kernel;
#[cfg(target_arch = "x86")]
use super::typed::{hook, real};
use crate::arch::Registers;
use crate::check::access::{Checker, Text, Touch};
use crate::crash::{self, dispositions};
use crate::env::identity::StringArray;
use crate::env::{config, environment, identity, locals};
use crate::heap::table;
use crate::lifecycle::{self, children, ensure_started};
use crate::loader::modules;
use crate::sys::{self, sandbox};
use crate::thread::registry::{self, Thread};
use crate::thread::{origins, signal_stack};
use crate::trace::call::Call;

type ThreadFunction = extern "C" fn(*mut c_void) -> *mut c_void;

/// redhook would look each one up at its first call, with `dlsym`, and that may be in a signal handler.
pub fn resolve() {
    std::hint::black_box((
        real!(pthread_create),
        real!(thrd_create),
        real!(dlclose),
        real!(sigaction),
        real!(sigaltstack),
        real!(system),
        real!(popen),
    ));
}

/// Judges an access of a hook that has no row.
#[inline(never)]
fn judge(call: &'static Call, address: usize, touch: &Touch) {
    let errno = sys::errno();
    if let Some(context) = lifecycle::enter(Registers::here()) {
        Checker::run(call, context, |checker| checker.judge_unlogged(address, touch));
    }
    sys::set_errno(errno);
}

/// The same for a call that may come in a handler or before an exec, and enters the library only for a finding.
fn judge_on_heap<T>(call: &'static Call, access: Access, structure: *const T) {
    if table::heap_span_at(structure as usize).is_some_and(|span| span.room(structure as usize) < size_of::<T>()) {
        judge(call, structure as usize, &Touch::new(access, size_of::<T>()));
    }
}

fn judge_command(call: &'static Call, command: Pointer) {
    if !command.is_null() {
        let units = kernel::string_bytes(&mut Probe::default(), command);
        judge(call, command.address(), &Touch::of_text(Read, Text { address: command.address(), unit: 1, units }));
    }
}

extern "C" fn start_thread(state: *mut c_void) -> *mut c_void {
    // SAFETY: `launch` passes a state that it has claimed for this thread.
    let thread: &'static Thread = unsafe { &*state.cast() };
    let [function, argument, stack_size, exemptions, creator, origin] =
        thread.launch.each_ref().map(|word| word.load(Relaxed));
    sandbox::set_exemptions(exemptions);
    registry::set_stack_size(stack_size);
    match registry::own() {
        // A signal handler has run on the thread already.
        Some(_) => thread.release(),
        None => thread.attach(),
    }
    origins::record(creator as u32, origin as StackId);
    // SAFETY: what the program passed as such a function.
    unsafe { std::mem::transmute::<usize, ThreadFunction>(function)(argument as *mut c_void) }
}

/// # Safety
/// `attributes` is null or initialised.
unsafe fn stack_size(attributes: *const pthread_attr_t) -> usize {
    let (mut defaults, mut size) = (std::mem::MaybeUninit::uninit(), 0);
    // SAFETY: fresh attributes own no memory, and report the default size.
    unsafe {
        libc::pthread_attr_init(defaults.as_mut_ptr());
        libc::pthread_attr_getstacksize(if attributes.is_null() { defaults.as_ptr() } else { attributes }, &mut size);
    }
    size
}

#[inline(never)]
fn origin_of_thread() -> Option<StackId> {
    let mut context = lifecycle::enter(Registers::here())?;
    crate::trace::publish();
    Some(origins::of_new_thread(&mut context))
}

/// Has `create` start a thread that attaches a state, and so gets a signal stack, before it runs `function`.
fn launch(
    function: ThreadFunction,
    argument: *mut c_void,
    stack_size: usize,
    create: impl FnOnce(ThreadFunction, *mut c_void) -> c_int,
) -> c_int {
    let Some((origin, thread)) = origin_of_thread().and_then(|origin| Some((origin, Thread::claim()?))) else {
        return create(function, argument);
    };
    let creator = locals::thread_id().get() as usize;
    let words = [function as usize, argument as usize, stack_size, sandbox::exemptions(), creator, origin as usize];
    thread.launch.iter().zip(words).for_each(|(word, value)| word.store(value, Relaxed));
    let error = create(start_thread, std::ptr::from_ref(thread).cast_mut().cast());
    if error != 0 {
        thread.release();
    }
    error
}

hook! {
    unsafe fn pthread_create(handle: *mut pthread_t, attributes: *const pthread_attr_t, function: ThreadFunction, argument: *mut c_void) -> c_int => create_thread {
        static CALL: Call = Call::new("pthread_create");
        judge(&CALL, handle as usize, &Touch::new(Write, size_of::<pthread_t>()));
        // SAFETY: the program's arguments, with a start function that goes on to the program's.
        unsafe { launch(function, argument, stack_size(attributes), |start, state| real!(pthread_create)(handle, attributes, start, state)) }
    }
}

hook! {
    unsafe fn thrd_create(handle: *mut pthread_t, function: ThreadFunction, argument: *mut c_void) -> c_int => create_standard_thread {
        static CALL: Call = Call::new("thrd_create");
        judge(&CALL, handle as usize, &Touch::new(Write, size_of::<pthread_t>()));
        // SAFETY: the program's arguments, with our start function before its own, whose `int` comes back in the register that a pointer would.
        unsafe { launch(function, argument, stack_size(std::ptr::null()), |start, state| real!(thrd_create)(handle, start, state)) }
    }
}

hook! {
    unsafe fn dlclose(handle: *mut c_void) -> c_int => close_library {
        let rescan = || lifecycle::enter(Registers::here()).map(|_context| modules::rescan_if_changed());
        rescan();
        // SAFETY: the program's argument.
        let result = unsafe { real!(dlclose)(handle) };
        rescan();
        result
    }
}

hook! {
    unsafe fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int => set_action {
        static CALL: Call = Call::new("sigaction");
        judge_on_heap(&CALL, Read, new);
        // SAFETY: the program's arguments, each null or valid.
        unsafe {
            ensure_started();
            let mut before = std::mem::zeroed();
            // Read first: wrapping the new action replaces what is remembered of the old one.
            let asks_first = dispositions::is_watched(signal) && !new.is_null() && !old.is_null();
            let earlier = (asks_first && real!(sigaction)(signal, std::ptr::null(), &mut before) == 0).then(|| dispositions::unwrap(signal, &before));
            if new.as_ref().is_some_and(|new| new.sa_flags & libc::SA_ONSTACK != 0) {
                signal_stack::expect_handler();
            }
            let new = new.as_ref().map(|new| dispositions::wrap(signal, new));
            let result = real!(sigaction)(signal, new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref), &mut before);
            if result == 0 && !old.is_null() {
                judge_on_heap(&CALL, Write, old);
                old.write(earlier.unwrap_or_else(|| dispositions::unwrap(signal, &before)));
            }
            result
        }
    }
}

hook! {
    unsafe fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int => set_signal_stack {
        static CALL: Call = Call::new("sigaltstack");
        judge_on_heap(&CALL, Read, new);
        judge_on_heap(&CALL, Write, old);
        // SAFETY: the program's arguments, which the kernel has accepted if the result is 0.
        unsafe {
            // Where none is installed, a handler may be using ours.
            let had_one = !new.is_null() && signal_stack::current().is_some_and(|stack| signal_stack::is_enabled(&stack));
            let result = real!(sigaltstack)(new, old);
            if result == 0 && old.as_ref().is_some_and(signal_stack::is_ours) {
                old.write(signal_stack::DISABLED);
            }
            if let Some(thread) = registry::own().filter(|_| result == 0 && had_one) {
                signal_stack::install(thread);
            }
            result
        }
    }
}

/// libc starts a shell with `environ`, by a way that no hook sees. So that is exchanged for the while.
fn with_inherited_environment<R>(mut start: impl FnMut() -> R) -> R {
    ensure_started();
    children::expect(children::Target::Path(c"/bin/sh"));
    let mut start = || crash::passing_signals_on(&mut start);
    let original = identity::environment_array();
    config::get().inheritance.apply(environment::current(), |corrected| {
        let corrected = corrected.address() as StringArray;
        if corrected == original {
            return start();
        }
        // SAFETY: `apply` has built it as an environment.
        let lasting = unsafe { environment::lasting_copy(corrected) }.cast_mut();
        // SAFETY: libc's variable, which gets an environment that is never freed.
        let environ = unsafe { &identity::environ };
        environ.store(lasting, Relaxed);
        let result = start();
        // It is put back unless the program has set another since.
        let _ = environ.compare_exchange(lasting, original.cast_mut(), Relaxed, Relaxed);
        result
    })
}

hook! {
    unsafe fn system(command: *const c_char) -> c_int => run_command {
        static CALL: Call = Call::new("system");
        // SAFETY: the program has given it to this call as a string.
        judge_command(&CALL, unsafe { Pointer::assume(command as usize) });
        // SAFETY: the program's argument.
        with_inherited_environment(|| unsafe { real!(system)(command) })
    }
}

hook! {
    unsafe fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE => open_command {
        static CALL: Call = Call::new("popen");
        // SAFETY: the program has given it to this call as a string.
        judge_command(&CALL, unsafe { Pointer::assume(command as usize) });
        // SAFETY: the program's arguments.
        with_inherited_environment(|| unsafe { real!(popen)(command, mode) })
    }
}
