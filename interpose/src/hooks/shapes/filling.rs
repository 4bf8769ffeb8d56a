//! Runs a call that fills a buffer, and learns from its result how much it wrote.

use cutrace_format::finding::Access::Write;

use super::landing::Landing;
use crate::check::access::Touch;
use crate::hooks::row::WIDE;
use crate::hooks::{Invocation, Next};
use crate::loader::symbols::real;
use crate::sys;

/// How the result tells what was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Told {
    /// It counts elements of this many bytes, or is negative.
    Count(usize),
    /// It counts characters, after which comes a terminator if the limit has room. Negative is an error.
    Length,
    /// The same, where 0 also means that the content is unspecified.
    NonzeroLength,
    /// The buffer holds a string if the result is its address,
    TextIfReturned,
    /// if the `int` result is 0,
    TextIfZero,
    /// or if it is not 0.
    TextIfNonzero,
    /// It holds a line from this stream, which may have zeros in it, if the result is its address.
    Line(usize),
    /// The buffer is a struct, which is filled if the result is its address,
    AllIfReturned,
    /// or if the `int` result is 0.
    AllIfZero,
}

#[derive(Clone, Copy)]
pub struct Fill {
    /// The argument that points to it.
    pub buffer: usize,
    /// In bytes.
    pub limit: usize,
    pub told: Told,
    /// The fortified form aborts on the limit alone.
    pub is_limit_enforced: bool,
    /// The result is an `int`.
    pub is_int: bool,
}

pub const fn fill(buffer: usize, limit: usize, told: Told) -> Fill {
    Fill { buffer, limit, told, is_limit_enforced: true, is_int: false }
}

impl Fill {
    /// A line ends at a newline, at the limit, or where the stream does. Only the last cannot be told from a zero in it.
    fn line_length(&self, call: &Invocation, target: usize, stream: usize) -> usize {
        let most = (self.limit / call.unit()).saturating_sub(1);
        let is_newline = |index: usize| call.character(call.unit(), target, index) == u32::from(b'\n');
        let has_stopped = || {
            [real!(c"feof_unlocked"), real!(c"ferror_unlocked")]
                .into_iter()
                .any(|ask| call.call(ask, [stream]) as i32 != 0)
        };
        let length = call.length(target, most);
        if length == most || length.checked_sub(1).is_some_and(is_newline) || has_stopped() {
            return length;
        }
        (length..most).find(|index| is_newline(*index)).map_or(most, |newline| newline + 1)
    }

    fn written(&self, call: &Invocation, target: usize, result: isize) -> usize {
        let text = || call.bytes(call.length(target, self.limit / call.unit()).saturating_add(1));
        let written = match self.told {
            Told::Count(element) if result > 0 => (result as usize).saturating_mul(element),
            Told::Length if result >= 0 => call.bytes(result as usize + 1),
            Told::NonzeroLength if result > 0 => call.bytes(result as usize + 1),
            Told::TextIfReturned if result as usize == target => text(),
            Told::Line(stream) if result as usize == target => call.bytes(self.line_length(call, target, stream) + 1),
            Told::TextIfZero if result as i32 == 0 => text(),
            Told::TextIfNonzero if result != 0 => text(),
            Told::AllIfReturned if result as usize == target => self.limit,
            Told::AllIfZero if result as i32 == 0 => self.limit,
            _ => 0,
        };
        written.min(self.limit)
    }

    pub fn run(self, call: &mut Invocation) -> Next {
        self.run_with(call, Invocation::real)
    }

    pub fn run_with(self, call: &mut Invocation, real: impl FnOnce(&Invocation) -> usize) -> Next {
        let address = call.args[self.buffer];
        let landing = (address != 0)
            .then(|| call.check(|checker| Landing::prepare(checker, address, self.limit, call.fortified())))
            .flatten();
        let Some(landing) = landing else { return Next::Forward };
        call.args[self.buffer] = landing.target();
        if let Some(argument) = call.fortify_argument().filter(|_| landing.is_diverted()) {
            call.args[argument] = usize::MAX / WIDE;
        }
        let result = real(call);
        let (errno, signed) = (sys::errno(), if self.is_int { result as i32 as isize } else { result as isize });
        let told = self.written(call, landing.target(), signed);
        let written = landing.written(told);
        let is_struct = matches!(self.told, Told::AllIfReturned | Told::AllIfZero);
        let is_text = !is_struct && !matches!(self.told, Told::Count(_));
        let touch = Touch {
            text: is_text.then(|| call.text(landing.target(), written / call.unit())),
            limit: (self.limit != usize::MAX && !is_struct).then_some(self.limit),
            is_limit_enforced: self.is_limit_enforced,
            ..Touch::new(Write, written)
        };
        let judged = call.check(|checker| {
            checker.context.events.expect_delay();
            landing.judge(checker, touch)
        });
        let delivered = judged.unwrap_or(written);
        landing.deliver(call, written, delivered, is_text.then_some(call.unit()));
        sys::set_errno(errno);
        Next::Return(match self.told {
            Told::TextIfReturned | Told::Line(_) | Told::AllIfReturned if result == landing.target() => address,
            Told::Count(element) if delivered < told => delivered / element,
            Told::Length | Told::NonzeroLength if delivered < told => (delivered / call.unit()).saturating_sub(1),
            _ => result,
        })
    }
}
