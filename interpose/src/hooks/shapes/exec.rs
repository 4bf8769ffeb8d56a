//! Calls that start a program, which gets the environment that it needs in order to be traced.

use crate::arch::variadic::Class;
use crate::crash;
use crate::env::config;
use crate::env::environment::{self, with_words};
use crate::hooks::boundary::{Argument, Invocation, Lent, List, Next, Pointer, relatives};
use crate::lifecycle::{ensure_started, exit};

/// How a call names its program.
#[derive(Clone, Copy)]
pub enum Program<'a> {
    Path(Pointer<'a>),
    /// A name that is looked for in `PATH` unless it has a slash.
    Name(Pointer<'a>),
}

/// Runs `start` with what `environment` should be.
fn with_environment(environment: Pointer, start: impl Fn(Lent) -> usize) -> Next {
    ensure_started();
    let start = |corrected: Lent| crash::passing_signals_on(|| start(corrected));
    Next::Return(config::get().inheritance.apply(environment, start))
}

pub fn spawn(call: &Invocation, environment: Argument<Pointer>) -> Next {
    with_environment(*environment, |corrected| call.real_call().with(environment, corrected).run())
}

/// The same for a call that replaces this program.
pub fn replace(call: &Invocation, environment: Argument<Pointer>) -> Next {
    exit::before_exec();
    spawn(call, environment)
}

/// Does the work of a call that has no place for an environment, by one that has.
fn replace_by_relative(program: Program, arguments: Lent, environment: Pointer) -> Next {
    exit::before_exec();
    with_environment(environment, |corrected| match program {
        Program::Path(path) => relatives::execve(path, arguments, corrected) as usize,
        Program::Name(name) => relatives::execvpe(name, arguments, corrected) as usize,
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
