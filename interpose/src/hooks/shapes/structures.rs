//! Calls that read or fill a caller's structures, such as `waitpid` and `nanosleep`.
//!
//! A row lists the [`Part`]s that its call touches. Where they are known to fit, the call goes ahead at once,
//! unlogged and with no frame of ours. Otherwise what it reads is judged before it runs, and what it fills
//! afterwards: a call that fails has written nothing. Nothing here reads a structure, so a bad pointer still
//! gets the kernel's `EFAULT`.

use cutrace_format::finding::Access::{self, Read, Write};

use super::landing::Landing;
use super::{kernel, paths};
use crate::check::access::{Checker, Touch};
use crate::hooks::boundary::{Argument, Invocation, Next, Pointer};
use crate::sys;

/// Which results mean that a call has filled its structures.
#[derive(Clone, Copy)]
pub enum FillsIf {
    Zero,
    Positive,
    NotNegative,
    /// The result is a pointer.
    NotNull,
    /// The result is a `long`, and may be negative.
    NotMinusOne,
    /// A sleep that a signal ends, by `errno` or by its result.
    Interrupted,
}

impl FillsIf {
    fn holds(self, result: usize, errno: i32) -> bool {
        let int = result as i32;
        match self {
            Self::Zero => int == 0,
            Self::Positive => int > 0,
            Self::NotNegative => int >= 0,
            Self::NotNull => result != 0,
            Self::NotMinusOne => result != usize::MAX,
            Self::Interrupted => int == libc::EINTR || int == -1 && errno == libc::EINTR,
        }
    }
}

#[derive(Clone, Copy)]
enum Role<'a> {
    Path,
    /// A string that the kernel or libc reads, or refuses as a bad pointer.
    String,
    /// It is touched whatever the result, and in place.
    Always(Access),
    Filled,
    /// It gets a string.
    FilledWithText,
    /// It gets as many bytes as the call leaves in the `socklen_t` here, if they fit.
    FilledUpTo(Pointer<'a>),
}

/// What a call touches through one argument, unless that is null.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    argument: Argument<Pointer<'a>>,
    bytes: usize,
    role: Role<'a>,
}

pub fn path(argument: Argument<Pointer>) -> Part {
    Part { argument, bytes: 1, role: Role::Path }
}

pub fn string(argument: Argument<Pointer>) -> Part {
    Part { argument, bytes: 1, role: Role::String }
}

pub fn reads<T>(argument: Argument<Pointer>) -> Part {
    Part { argument, bytes: size_of::<T>(), role: Role::Always(Read) }
}

/// For what the call reads as well as writes, or keeps the address of.
pub fn updates<T>(argument: Argument<Pointer>) -> Part {
    Part { argument, bytes: size_of::<T>(), role: Role::Always(Write) }
}

pub fn writes<T>(argument: Argument<Pointer>) -> Part {
    Part { argument, bytes: size_of::<T>(), role: Role::Filled }
}

pub fn writes_text(argument: Argument<Pointer>, limit: u32) -> Part {
    Part { argument, bytes: limit as usize, role: Role::FilledWithText }
}

/// `length` points to the buffer's size, and the call leaves there how much it has to give.
pub fn writes_up_to<'a>(argument: Argument<Pointer<'a>>, length: Pointer<'a>) -> Part<'a> {
    Part { argument, bytes: kernel::socket_length(length), role: Role::FilledUpTo(length) }
}

impl Part<'_> {
    /// An array of them. A count that is negative, or absurd, makes a call fail untouched.
    pub fn times(self, count: impl TryInto<u32>) -> Self {
        let count = count.try_into().ok().filter(|count| *count <= i32::MAX as u32).unwrap_or(0);
        Self { bytes: self.bytes.saturating_mul(count as usize), ..self }
    }

    pub fn only_if(self, is_touched: bool) -> Self {
        self.times(u32::from(is_touched))
    }

    /// Returns where the call is to fill it, if that needs watching.
    fn judge_before(&self, call: &Invocation, checker: &mut Checker) -> Option<Landing<'_>> {
        let pointer = self.argument.non_null().filter(|_| self.bytes != 0)?;
        match self.role {
            Role::Path => paths::judge(call, checker, pointer),
            Role::String => kernel::judge_string(checker, &mut kernel::probe_near(pointer), pointer),
            Role::Always(access) => checker.judge_unlogged(pointer.address(), &Touch::new(access, self.bytes)),
            _ if checker.is_known_to_fit(Write, pointer.address(), self.bytes) => {}
            _ => return Some(Landing::prepare(checker, pointer, self.bytes, usize::MAX)),
        }
        None
    }

    /// Judges what a call has written, and hands that to the program.
    fn settle(&self, call: &Invocation, landing: &Landing, has_succeeded: bool) {
        let told = match self.role {
            _ if !has_succeeded => 0,
            Role::FilledWithText => self.bytes.min(call.length(landing.target(), self.bytes) + 1),
            Role::FilledUpTo(length) => self.bytes.min(length.load::<u32>() as usize),
            _ => self.bytes,
        };
        let written = landing.written(told);
        if written != 0 {
            let delivered = call.check(|checker| landing.judge(checker, Touch::new(Write, written)));
            let terminator = matches!(self.role, Role::FilledWithText).then_some(1);
            landing.deliver(written, delivered.unwrap_or(written), terminator);
        }
    }
}

/// For a call with no part that depends on its result.
pub fn touch(call: &Invocation, parts: &[Part]) -> Next {
    if kernel::is_only_preparing_exec() { touch_on_heap(call, parts) } else { fill(call, FillsIf::Zero, parts) }
}

/// The same, but it enters the library only for a finding on the heap.
pub fn touch_on_heap(call: &Invocation, parts: &[Part]) -> Next {
    let strays = |part: &Part| kernel::strays_on_heap(*part.argument, part.bytes);
    if parts.iter().any(strays) { fill(call, FillsIf::Zero, parts) } else { Next::Forward }
}

pub fn fill(call: &Invocation, condition: FillsIf, parts: &[Part]) -> Next {
    let mut watched = Vec::new();
    call.check(|checker| {
        checker.context.events.expect_delay();
        for part in parts {
            watched.extend(part.judge_before(call, checker).map(|landing| (part, landing)));
        }
    });
    if watched.is_empty() {
        return Next::Forward;
    }
    let real =
        watched.iter().fold(call.real_call(), |real, (part, landing)| real.with(part.argument, landing.target()));
    let (result, errno) = (real.run(), sys::errno());
    for (part, landing) in &watched {
        part.settle(call, landing, condition.holds(result, errno));
    }
    sys::set_errno(errno);
    // Some return the structure, which must be the program's own.
    let returned = watched.iter().find(|(_, landing)| landing.is_diverted() && landing.target().address() == result);
    Next::Return(returned.map_or(result, |(part, _)| part.argument.address()))
}
