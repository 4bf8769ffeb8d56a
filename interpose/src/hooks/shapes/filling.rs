//! Runs a call that fills a buffer, and learns from its result how much it wrote.

use cutrace_format::finding::Access::Write;

use super::landing::Landing;
use crate::check::access::Touch;
use crate::hooks::boundary::{Argument, Invocation, Next, Pointer, RealCall, relatives};
use crate::sys;

/// How the result tells what was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Told<'a> {
    /// It counts elements of this many bytes, or is negative.
    Count(usize),
    /// The same as an `int`.
    IntCount(usize),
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
    Line(Pointer<'a>),
    /// The buffer is a struct, which is filled if the result is its address,
    AllIfReturned,
    /// or if the `int` result is 0.
    AllIfZero,
}

#[derive(Clone, Copy)]
pub struct Fill<'a> {
    buffer: Argument<Pointer<'a>>,
    /// In bytes.
    limit: usize,
    told: Told<'a>,
    /// The fortified form aborts on the limit alone.
    is_limit_enforced: bool,
}

impl<'a> Fill<'a> {
    pub fn new(buffer: Argument<Pointer<'a>>, limit: usize, told: Told<'a>) -> Self {
        Self { buffer, limit, told, is_limit_enforced: true }
    }

    /// For a call whose fortified form aborts only on what it would really write.
    pub fn with_lenient_limit(self) -> Self {
        Self { is_limit_enforced: false, ..self }
    }

    /// A line ends at a newline, at the limit, or where the stream does. Only the last cannot be told from a zero in it.
    fn line_length(&self, call: &Invocation, target: Pointer, stream: Pointer) -> usize {
        let most = (self.limit / call.unit()).saturating_sub(1);
        let is_newline = |index: usize| target.character(call.unit(), index) == u32::from(b'\n');
        let has_stopped = || relatives::feof_unlocked(stream) != 0 || relatives::ferror_unlocked(stream) != 0;
        let length = call.length(target, most);
        if length == most || length.checked_sub(1).is_some_and(is_newline) || has_stopped() {
            return length;
        }
        (length..most).find(|index| is_newline(*index)).map_or(most, |newline| newline + 1)
    }

    fn written(&self, call: &Invocation, target: Pointer, result: usize) -> usize {
        let text = || call.bytes(call.length(target, self.limit / call.unit()).saturating_add(1));
        let (long, int, is_returned) = (result as isize, result as i32, result == target.address());
        let written = match self.told {
            Told::Count(element) if long > 0 => result.saturating_mul(element),
            Told::IntCount(element) if int > 0 => (int as usize).saturating_mul(element),
            Told::Length if long >= 0 => call.bytes(result + 1),
            Told::NonzeroLength if long > 0 => call.bytes(result + 1),
            Told::TextIfReturned if is_returned => text(),
            Told::Line(stream) if is_returned => call.bytes(self.line_length(call, target, stream) + 1),
            Told::TextIfZero if int == 0 => text(),
            Told::TextIfNonzero if result != 0 => text(),
            Told::AllIfReturned if is_returned => self.limit,
            Told::AllIfZero if int == 0 => self.limit,
            _ => 0,
        };
        written.min(self.limit)
    }

    pub fn run(self, call: &Invocation) -> Next {
        self.run_with(call, |real| real.run())
    }

    /// `run` makes the call that it is given, which writes where it should.
    pub fn run_with(self, call: &Invocation, run: impl FnOnce(RealCall) -> usize) -> Next {
        if self.buffer.is_null() {
            return Next::Forward;
        }
        let landing = call.check(|checker| Landing::prepare(checker, *self.buffer, self.limit, call.fortified()));
        let Some(landing) = landing else { return Next::Forward };
        let target = landing.target();
        let real = if landing.is_diverted() { call.unfortified_call() } else { call.real_call() };
        let result = run(real.with(self.buffer, target));

        let errno = sys::errno();
        let told = self.written(call, target, result);
        let written = landing.written(told);
        let is_struct = matches!(self.told, Told::AllIfReturned | Told::AllIfZero);
        let is_text = !is_struct && !matches!(self.told, Told::Count(_) | Told::IntCount(_));
        let touch = Touch {
            text: is_text.then_some(call.text(target, written / call.unit())),
            limit: (self.limit != usize::MAX && !is_struct).then_some(self.limit),
            is_limit_enforced: self.is_limit_enforced,
            ..Touch::new(Write, written)
        };
        let judged = call.check(|checker| {
            checker.context.events.expect_delay();
            landing.judge(checker, touch)
        });
        let delivered = judged.unwrap_or(written);
        landing.deliver(written, delivered, is_text.then_some(call.unit()));
        sys::set_errno(errno);
        Next::Return(match self.told {
            Told::TextIfReturned | Told::Line(_) | Told::AllIfReturned if result == target.address() => {
                self.buffer.address()
            }
            Told::Count(element) | Told::IntCount(element) if delivered < told => delivered / element,
            Told::Length | Told::NonzeroLength if delivered < told => (delivered / call.unit()).saturating_sub(1),
            _ => result,
        })
    }
}
