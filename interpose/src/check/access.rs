//! Judges the accesses of one hooked call, and logs them.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cutrace_format::event::Operation;
use cutrace_format::finding::{Access, Bound, Detail, Finding, Kind, Outcome};
use cutrace_format::options::OnError;
use cutrace_format::record::{Caveat, Extent, Place, Record};

use super::buffer::{Buffer, Home};
use super::{device, ending, findings, stack};
use crate::env::{caveats, config, locals};
use crate::heap::{damage, guard};
use crate::sys::memory::read_available;
use crate::sys::table::mix;
use crate::thread::context::Context;
use crate::thread::log::define_stack;
use crate::trace::call::Call;
use crate::trace::events::Action;
use crate::trace::{clock, records};
use crate::unwind::intern;

const FINDING_TEXT_UNITS: usize = 200;
const EXTENT_TEXT_UNITS: usize = 64;
const MOST_EXTENTS: u32 = 1 << 18;

/// A string in the program's memory.
#[derive(Clone, Copy)]
pub struct Text {
    pub address: usize,
    /// The bytes in a character: 1, or 4 for a wide string.
    pub unit: usize,
    /// The most characters that are known to be there.
    pub units: usize,
}

impl Text {
    /// The text's start as UTF-8, or as it is.
    fn start(self, most: usize) -> Vec<u8> {
        let bytes = read_available(self.address, self.units.min(most) * self.unit);
        if self.unit == 1 {
            return bytes.into_iter().take_while(|byte| *byte != 0).collect();
        }
        let codes = bytes.as_chunks().0.iter().map(|code| u32::from_ne_bytes(*code)).take_while(|code| *code != 0);
        codes.map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)).collect::<String>().into()
    }
}

/// One range that a call reads or writes.
#[derive(Clone, Copy)]
pub struct Touch {
    pub access: Access,
    /// Where it starts, from the pointer that the program passed.
    pub offset: usize,
    pub length: usize,
    pub text: Option<Text>,
    pub format: Option<Text>,
    /// The limit that the program gave, in bytes.
    pub limit: Option<usize>,
    /// The call's fortified form aborts on a limit that is too large, whatever it would have written.
    pub is_limit_enforced: bool,
    /// The source, if the call is a raw copy. Those are how runtimes save and restore whole stacks.
    pub copied_from: Option<usize>,
    /// The hook can cut this access to fit.
    pub can_clamp: bool,
    /// The call is refused for another reason, so it touches nothing.
    pub is_refused: bool,
}

impl Touch {
    pub const fn new(access: Access, length: usize) -> Self {
        Self {
            access,
            offset: 0,
            length,
            text: None,
            format: None,
            limit: None,
            is_limit_enforced: false,
            copied_from: None,
            can_clamp: false,
            is_refused: false,
        }
    }

    /// All of a text's characters.
    pub const fn of_text(access: Access, text: Text) -> Self {
        Self { text: Some(text), ..Self::new(access, text.units * text.unit) }
    }
}

pub struct Checker {
    pub context: Context,
    call: &'static Call,
    /// The call is in the trace, so further events only continue it.
    pub has_logged: bool,
    /// The worst that a finding of this call asks for.
    ending: Option<Outcome>,
}

pub fn clamps() -> bool {
    config::options().on_error == OnError::Clamp || super::trap::is_cutting()
}

impl Checker {
    /// Runs a call's checks. If they ask for the process to end, it does so after all of them have run.
    #[inline(always)]
    pub fn run<R>(call: &'static Call, context: Context, checks: impl FnOnce(&mut Self) -> R) -> R {
        let mut checker = Self { context, call, has_logged: false, ending: None };
        let result = checks(&mut checker);
        if checker.ending.is_some() {
            checker.conclude();
        }
        result
    }

    #[cold]
    fn conclude(mut self) {
        findings::order_among_threads(&mut self.context);
        let outcome = self.ending;
        drop(self);
        match outcome {
            Some(Outcome::Aborted) => ending::abort_as_explained(),
            Some(Outcome::FortifyAborted) => ending::fail_as_fortified(),
            _ => {}
        }
    }

    pub fn log(&mut self, operation: Operation, values: [usize; 3]) {
        let action = Action { call: self.call, operation, continues: std::mem::replace(&mut self.has_logged, true) };
        let pc = self.context.caller.pc;
        self.context.log(action, pc, values);
    }

    pub fn locate(&mut self, address: usize, fortified: usize) -> Buffer {
        Buffer { fortified, ..Buffer::locate(&mut self.context, address) }
    }

    /// For a call that may write `limit` bytes, and is judged afterwards. By then its frames may be overwritten.
    pub fn locate_for_writing(&mut self, address: usize, limit: usize, fortified: usize) -> Buffer {
        let mut buffer = self.locate(address, fortified);
        if limit > buffer.usable() && matches!(buffer.home, Home::Frame(_)) {
            buffer.held_stack = Some(self.context.stack());
        }
        buffer
    }

    /// Whether an access needs no judgement. A no says nothing.
    #[inline]
    pub fn is_known_to_fit(&self, access: Access, address: usize, length: usize) -> bool {
        let context = &self.context;
        length == 0 || context.bounds.fits(context.caller, context.stacks.own(), access, address, length)
    }

    /// Judges an access that is worth an event only if it strays.
    pub fn judge_unlogged(&mut self, address: usize, touch: &Touch) {
        if self.fitting(address, touch) < touch.length {
            let operation = if touch.access == Access::Read { Operation::Read } else { Operation::Write };
            self.log(operation, [address, 0, touch.length]);
        }
    }

    /// Judges an access, and returns how many of its bytes fit.
    #[inline]
    pub fn fitting(&mut self, address: usize, touch: &Touch) -> usize {
        self.fitting_fortified(address, usize::MAX, touch)
    }

    pub fn fitting_fortified(&mut self, address: usize, fortified: usize, touch: &Touch) -> usize {
        let (context, end) = (&self.context, touch.offset.saturating_add(touch.length));
        let is_within_fortify = end.max(touch.limit.unwrap_or(0)) <= fortified;
        if is_within_fortify && self.is_known_to_fit(touch.access, address, end) {
            return touch.length;
        }
        if touch.copied_from.is_some() && device::blocks().is_driver_code(context.caller.pc) {
            // It carries out a CUDA copy, which was judged as a whole, or packs a launch's arguments.
            let caller = context.caller;
            self.context.bounds.remember_access(caller, None, touch.access, address, usize::MAX);
            return touch.length;
        }
        let buffer = self.locate(address, fortified);
        self.judge(&buffer, touch)
    }

    /// Judges and logs a read.
    pub fn read(&mut self, address: usize, touch: &Touch) -> usize {
        let fitting = self.fitting(address, touch);
        self.log(Operation::Read, [address, 0, touch.length]);
        fitting
    }

    /// Like [`fitting`](Self::fitting), for a buffer that has been located.
    pub fn judge(&mut self, buffer: &Buffer, touch: &Touch) -> usize {
        let end = touch.offset.saturating_add(touch.length);
        let strays =
            touch.length != 0 && (end > buffer.fortified || end > buffer.room && !is_deliberate(buffer, touch));
        if strays {
            self.report(buffer, touch, None);
            return buffer.usable().saturating_sub(touch.offset);
        }
        if touch.is_limit_enforced && touch.limit.is_some_and(|limit| limit > buffer.fortified) {
            self.report(buffer, touch, Some(Kind::BadLimit));
        } else if touch.length != 0 && !(end > buffer.room && self.restores_stack(buffer, touch)) {
            self.offer(buffer, touch, end);
        }
        touch.length
    }

    /// Of a deliberate access, whether it puts back a stack that was saved elsewhere. That has no variable's bounds.
    fn restores_stack(&self, buffer: &Buffer, touch: &Touch) -> bool {
        let is_from_elsewhere = touch.copied_from.is_some_and(|from| !self.context.stacks.own().contains(&from));
        matches!(buffer.home, Home::Frame(_)) && touch.access == Access::Write && is_from_elsewhere
    }

    fn outcome(&mut self, breaks_fortify: bool, can_clamp: bool) -> Outcome {
        let outcome = match config::options().on_error {
            OnError::Clamp if can_clamp => Outcome::Clamped,
            _ if breaks_fortify && can_clamp && super::trap::cut_call() => Outcome::Clamped,
            _ if breaks_fortify => Outcome::FortifyAborted,
            OnError::Abort => Outcome::Aborted,
            _ => Outcome::Ran,
        };
        if !matches!(self.ending, Some(Outcome::Aborted | Outcome::FortifyAborted)) {
            self.ending = Some(outcome);
        }
        outcome
    }

    #[cold]
    #[inline(never)]
    fn report(&mut self, buffer: &Buffer, touch: &Touch, known_kind: Option<Kind>) {
        let (start, end) = (buffer.address.wrapping_add(touch.offset), touch.offset.saturating_add(touch.length));
        let enforced = touch.limit.filter(|_| touch.is_limit_enforced).unwrap_or(0);
        let outcome = self.outcome(end.max(enforced) > buffer.fortified, touch.can_clamp);
        let outcome = if touch.is_refused && outcome == Outcome::Ran { Outcome::Refused } else { outcome };
        let is_guarded = guard::slot_at(start).is_some();
        if outcome == Outcome::Ran && (touch.access == Access::Write || is_guarded) {
            damage::excuse(start..start.saturating_add(touch.length));
            guard::open_for_call(start..start.saturating_add(touch.length));
        }
        if outcome == Outcome::Ran && matches!(buffer.home, Home::Cuda) {
            device::blocks().excuse_call(buffer.describe(end).1.start, touch.access);
        }
        let (call, stack) = (self.call, buffer.held_stack.unwrap_or_else(|| self.context.stack()));
        let manner = u64::from(stack) << 2 | (touch.access as u64) << 1 | u64::from(known_kind.is_some());
        findings::report_call(&mut self.context, mix(mix(call.tag, manner), buffer.blame_key(end)), || {
            let (kind, object) = buffer.describe(end);
            let text = touch.text.map(|text| Detail::Text(text.start(FINDING_TEXT_UNITS)));
            let format = touch.format.map(|format| Detail::Format(format.start(FINDING_TEXT_UNITS)));
            let limit = touch.limit.map(|limit| Detail::Limit(limit as u64));
            Finding {
                kind: known_kind.unwrap_or(kind),
                access: Some(touch.access),
                call: Some(call.name.into()),
                address: Some(start as u64),
                size: Some(touch.length as u64),
                object: Some(object),
                stack: intern::frames(stack),
                outcome,
                details: [text, format, limit].into_iter().flatten().collect(),
                ..Finding::default()
            }
        });
    }

    /// Reports a copy whose sides overlap.
    #[cold]
    #[inline(never)]
    pub fn report_overlap(&mut self, to: usize, from: usize, length: usize, text: Option<Text>) {
        let buffer = Buffer::locate(&mut self.context, to);
        let (call, stack, outcome) = (self.call, self.context.stack(), self.outcome(false, false));
        let key = mix(mix(!call.tag, stack.into()), buffer.blame_key(length));
        findings::report_call(&mut self.context, key, || {
            let text = text.map(|text| Detail::Text(text.start(FINDING_TEXT_UNITS)));
            Finding {
                kind: Kind::Overlap,
                access: Some(Access::Write),
                call: Some(call.name.into()),
                address: Some(to as u64),
                size: Some(length as u64),
                object: Some(buffer.describe(length).1).filter(|object| object.bound == Bound::Exact),
                stack: intern::frames(stack),
                outcome,
                details: text.into_iter().chain([Detail::Distance(to.wrapping_sub(from) as isize as i64)]).collect(),
                ..Finding::default()
            }
        });
    }

    /// Leaves an access whose exact bound only debug information has for the reader to judge.
    fn offer(&mut self, buffer: &Buffer, touch: &Touch, end: usize) {
        static OFFERED: AtomicU32 = AtomicU32::new(0);
        let (caller, address) = (self.context.caller, buffer.address);
        let is_on_own_stack = self.context.stacks.own().contains(&caller.sp);
        let (place, key, owner) = match buffer.home {
            Home::Frame(owner) => {
                let (frame, below_cfa) = (owner.registers, (owner.cfa - address) as u64);
                let (above_sp, from_fp) = ((address - frame.sp) as u64, address.wrapping_sub(frame.fp) as isize as i64);
                let place = Place::Local { depth: owner.depth as u32, below_cfa, above_sp, from_fp };
                (place, mix(owner.site as u64 ^ (frame.pc as u64) << 16, below_cfa), Some(frame))
            }
            Home::Module(module, true) if touch.access == Access::Write => {
                let place = Place::Global { module: module.record.id, address: (address - module.image.bias) as u64 };
                (place, mix(caller.pc as u64, address as u64), None)
            }
            Home::Stack | Home::ThreadLocal(_) => {
                return self.context.bounds.remember_access(caller, None, touch.access, address, buffer.room);
            }
            _ => return,
        };
        let key = mix(key, self.call.tag ^ touch.access as u64);
        let longest = self.context.bounds.extents.get(key).copied().unwrap_or(0);
        if is_on_own_stack {
            self.context.bounds.remember_access(
                caller,
                owner,
                touch.access,
                address,
                end.max(longest.min(buffer.room)),
            );
        }
        if end <= longest {
            return;
        } else if OFFERED.fetch_update(Relaxed, Relaxed, |count| (count < MOST_EXTENTS).then_some(count + 1)).is_err() {
            caveats::note(Caveat::TooManyExtents);
            return;
        }
        self.context.bounds.extents.insert(key, end);
        let stack = self.context.stack();
        define_stack(stack);
        let text = touch.text.map(|text| text.start(EXTENT_TEXT_UNITS));
        let (call, thread) = (self.call.id(), locals::thread_id().get());
        records::append(&Record::Extent(Extent {
            call,
            access: touch.access,
            size: end as u64,
            place,
            stack,
            text,
            thread,
            micros: clock::micros(),
        }));
    }
}

/// Whether an access that leaves its frame or its variable is of a kind that correct programs make.
#[cold]
fn is_deliberate(buffer: &Buffer, touch: &Touch) -> bool {
    match (&buffer.home, touch.copied_from) {
        (Home::Frame(_), Some(from)) => {
            touch.access == Access::Read || stack::is_restored_stack(buffer.address, from, touch.length)
        }
        (Home::Variable(module, _), _) => {
            let start = buffer.address - module.image.bias;
            module.globals.get(module).covers_a_section(start..start.saturating_add(touch.length))
        }
        _ => false,
    }
}
