//! Calls that start a program, which gets the environment that it needs in order to be traced.

use std::ffi::CStr;

use crate::arch::variadic::Class;
use crate::crash;
use crate::env::config;
use crate::env::environment::{self, with_words};
use crate::hooks::boundary::{Argument, Invocation, Lent, List, Next, Pointer, relatives};
use crate::lifecycle::children::{self, Target};
use crate::lifecycle::{ensure_started, exit};
use crate::sys::pointer::Probe;

/// How a call names its program.
#[derive(Clone, Copy)]
pub enum Program<'a> {
    Path(Pointer<'a>),
    /// A name that is looked for in `PATH` unless it has a slash.
    Name(Pointer<'a>),
    /// A path from an open folder.
    At(i32, Pointer<'a>),
    Open(i32),
}

/// Has the report name the program if it cannot be traced. A bad path is left for the kernel to refuse.
fn expect(program: Program) {
    fn text(path: Pointer<'_>) -> Option<&CStr> {
        Probe::default().string_length(path, libc::PATH_MAX as usize).ok().map(|_| path.as_string())
    }
    ensure_started();
    let target = match program {
        Program::Path(path) => text(path).map(Target::Path),
        Program::Name(name) => text(name).map(Target::Name),
        Program::At(folder, path) => text(path).map(|path| Target::At(folder, path)),
        Program::Open(descriptor) => Some(Target::At(descriptor, c"")),
    };
    if let Some(target) = target {
        children::expect(target);
    }
}

/// Runs `start` with what `environment` should be.
fn with_environment(environment: Pointer, start: impl Fn(Lent) -> usize) -> Next {
    let start = |corrected: Lent| crash::passing_signals_on(|| start(corrected));
    Next::Return(config::get().inheritance.apply(environment, start))
}

/// The same for a `start` that replaces this program.
fn replace_with(program: Program, environment: Pointer, start: impl Fn(Lent) -> usize) -> Next {
    exit::before_exec();
    expect(program);
    children::replacing_image(|| with_environment(environment, start))
}

pub fn spawn(call: &Invocation, program: Program, environment: Argument<Pointer>) -> Next {
    expect(program);
    with_environment(*environment, |corrected| call.real_call().with(environment, corrected).run())
}

pub fn replace(call: &Invocation, program: Program, environment: Argument<Pointer>) -> Next {
    replace_with(program, *environment, |corrected| call.real_call().with(environment, corrected).run())
}

/// Does the work of a call that has no place for an environment, by one that has.
fn replace_by_relative(program: Program, arguments: Lent, environment: Pointer) -> Next {
    replace_with(program, environment, |corrected| match program {
        Program::Name(name) => relatives::execvpe(name, arguments, corrected) as usize,
        Program::Path(path) => relatives::execve(path, arguments, corrected) as usize,
        Program::At(..) | Program::Open(_) => unreachable!("the calls that take a descriptor take an environment"),
    })
}

/// `execv` and `execvp`.
pub fn replace_inheriting(_: &Invocation, program: Program, arguments: Pointer) -> Next {
    replace_by_relative(program, arguments.into(), environment::current())
}

/// The arguments are listed up to a null, which the environment follows if `has_environment`.
pub fn replace_listed<'a>(_: &Invocation, program: Program, list: List<'a>, has_environment: bool) -> Next {
    let (mut rest, mut count) = (list, 0);
    while !rest.take(Class::Integer).is_null() {
        count += 1;
    }
    let environment = if has_environment { rest.take(Class::Integer) } else { environment::current() };
    let mut start = |array: &mut [Pointer<'a>]| {
        let mut listed = list;
        array[..count].fill_with(|| listed.take(Class::Integer));
        replace_by_relative(program, Lent::of(array), environment)
    };
    with_words(count + 1, &mut start).unwrap_or(Next::Forward)
}
