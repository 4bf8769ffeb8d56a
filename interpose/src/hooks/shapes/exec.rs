//! Calls that start a program. It gets the environment that it needs in order to be traced.
//!
//! The caller may be a `vfork` child, or a forked one that has no trace and needs none. So what is looked at here
//! stays on the stack, and such a child enters the library only for a finding.

use std::ffi::CStr;

use cutrace_format::finding::Access::{Read, Write};

use super::kernel;
use crate::arch::WORD;
use crate::arch::variadic::Class;
use crate::check::access::Touch;
use crate::env::environment::{self, with_words};
use crate::env::{config, process};
use crate::hooks::boundary::{Argument, Invocation, Lent, List, Next, Pointer, Probe, relatives};
use crate::lifecycle::children::{self, Target};
use crate::lifecycle::{ensure_started, exit};
use crate::{crash, sys};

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

#[derive(Clone, Copy)]
enum CommandLine<'a> {
    /// The program's array, which ends in a null.
    Array(Pointer<'a>),
    /// Our copy of the arguments that it has listed.
    Listed(&'a [Pointer<'a>]),
}

/// Everything that the kernel reads in order to start a program.
#[derive(Clone, Copy)]
struct Start<'a> {
    program: Program<'a>,
    command_line: CommandLine<'a>,
    environment: Pointer<'a>,
}

/// A string or an array, as far as it is read.
struct Extent<'a> {
    start: Pointer<'a>,
    bytes: usize,
    is_string: bool,
}

/// Returns whether the string could be read at all.
fn visit_string(probe: &mut Probe, start: Pointer, visit: &mut dyn FnMut(Extent)) -> bool {
    let bytes = kernel::string_bytes(probe, start);
    visit(Extent { start, bytes, is_string: true });
    bytes != 0
}

/// Like the kernel, it stops at a null or at a bad pointer.
fn visit_array(start: Pointer, visit: &mut dyn FnMut(Extent)) {
    let (mut entries, mut strings, mut bytes) = (Probe::default(), Probe::default(), 0);
    while !start.is_null() {
        let entry = entries.load::<Pointer>(start.offset(bytes)).and_then(Pointer::non_null);
        bytes += WORD;
        if !entry.is_some_and(|string| visit_string(&mut strings, string, visit)) {
            return visit(Extent { start, bytes, is_string: false });
        }
    }
}

impl Start<'_> {
    fn visit(&self, visit: &mut dyn FnMut(Extent)) {
        let mut probe = Probe::default();
        if let Program::Path(path) | Program::Name(path) | Program::At(_, path) = self.program {
            visit_string(&mut probe, path, visit);
        }
        match self.command_line {
            CommandLine::Array(array) => visit_array(array, visit),
            CommandLine::Listed(strings) => {
                strings.iter().for_each(|string| _ = visit_string(&mut probe, *string, visit))
            }
        }
        visit_array(self.environment, visit);
    }

    #[inline(never)]
    fn judge(&self, call: &Invocation) {
        if kernel::is_only_preparing_exec() || process::is_borrowing_memory() {
            let mut strays = false;
            self.visit(&mut |extent| strays |= kernel::strays_on_heap(extent.start, extent.bytes));
            if !strays {
                return;
            }
        }
        call.check(|checker| {
            self.visit(&mut |Extent { start, bytes, is_string }| {
                let text = is_string.then_some(call.text(start, bytes));
                checker.judge_unlogged(start.address(), &Touch { text, ..Touch::new(Read, bytes) });
            })
        });
    }

    /// `real` makes the call, with the environment as it should be.
    fn run(&self, real: impl Fn(Lent) -> usize) -> usize {
        config::get().inheritance.apply(self.environment, |corrected| crash::passing_signals_on(|| real(corrected)))
    }

    fn spawn(&self, call: &Invocation, real: impl Fn(Lent) -> usize) -> usize {
        ensure_started();
        self.judge(call);
        expect(self.program);
        self.run(real)
    }

    fn replace(&self, call: &Invocation, real: impl Fn(Lent) -> usize) -> Next {
        ensure_started();
        self.judge(call);
        exit::before_exec();
        expect(self.program);
        Next::Return(children::replacing_image(|| self.run(real)))
    }

    /// Does the work of a call that has no place for an environment, by one that has.
    fn replace_by_relative(&self, call: &Invocation, name: Pointer, arguments: Lent) -> Next {
        let relative = if let Program::Name(_) = self.program { relatives::execvpe } else { relatives::execve };
        self.replace(call, |corrected| relative(name, arguments, corrected) as usize)
    }
}

/// The call leaves the new process's id, or a descriptor of it, in the `int` at `child`.
pub fn spawn(
    call: &Invocation,
    child: Pointer,
    program: Program,
    arguments: Pointer,
    environment: Argument<Pointer>,
) -> Next {
    let start = Start { program, command_line: CommandLine::Array(arguments), environment: *environment };
    let result = start.spawn(call, |corrected| call.real_call().with(environment, corrected).run());
    if result as i32 == 0 && !child.is_null() {
        let errno = sys::errno();
        call.check(|checker| checker.judge_unlogged(child.address(), &Touch::new(Write, size_of::<libc::pid_t>())));
        sys::set_errno(errno);
    }
    Next::Return(result)
}

pub fn replace(call: &Invocation, program: Program, arguments: Pointer, environment: Argument<Pointer>) -> Next {
    let start = Start { program, command_line: CommandLine::Array(arguments), environment: *environment };
    start.replace(call, |corrected| call.real_call().with(environment, corrected).run())
}

fn program_named(name: Pointer, searches: bool) -> Program {
    if searches { Program::Name(name) } else { Program::Path(name) }
}

/// `execv` and `execvp`.
pub fn replace_inheriting(call: &Invocation, name: Pointer, searches: bool, arguments: Pointer) -> Next {
    let (program, environment) = (program_named(name, searches), environment::current());
    let start = Start { program, command_line: CommandLine::Array(arguments), environment };
    start.replace_by_relative(call, name, arguments.into())
}

/// The arguments are listed up to a null, which the environment follows if `has_environment`.
pub fn replace_listed<'a>(
    call: &Invocation,
    name: Pointer,
    searches: bool,
    list: List<'a>,
    has_environment: bool,
) -> Next {
    let (mut rest, mut count) = (list, 0);
    while !rest.take(Class::Integer).is_null() {
        count += 1;
    }
    let environment = if has_environment { rest.take(Class::Integer) } else { environment::current() };
    let mut replace = |array: &mut [Pointer<'a>]| {
        let mut listed = list;
        array[..count].fill_with(|| listed.take(Class::Integer));
        let command_line = CommandLine::Listed(&array[..count]);
        let start = Start { program: program_named(name, searches), command_line, environment };
        start.replace_by_relative(call, name, Lent::of(array))
    };
    with_words(count + 1, &mut replace).unwrap_or(Next::Forward)
}
