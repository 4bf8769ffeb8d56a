//! One call of a hooked function, and access to the memory that it was given.
//!
//! The methods here read and write the program's memory only where the real function was about to. A
//! fault in one of them is the fault that the program would have had.

use std::cell::Cell;

use super::Hook;
use crate::arch::variadic::{Class, VaList};
use crate::arch::{Registers, vector};
use crate::check::access::{Checker, Text};
use crate::lifecycle;
use crate::loader::symbols::{Real, real};

pub enum Next {
    /// Go on to the real function, with the arguments as they now are.
    Forward,
    Return(usize),
}

/// Where a variadic function's arguments are.
#[derive(Clone, Copy)]
pub enum List {
    /// They follow the format.
    Inline,
    /// A `va_list` follows the format.
    Pointer,
}

pub struct Invocation {
    hook: &'static Hook,
    pub args: [usize; 6],
    pub caller: Registers,
    /// All the arguments, from the first.
    all: VaList,
    has_logged: Cell<bool>,
}

impl Invocation {
    #[inline(always)]
    pub fn new(hook: &'static Hook, args: [usize; 6], caller: Registers, all: VaList) -> Self {
        Self { hook, args, caller, all, has_logged: Cell::new(false) }
    }

    #[inline(always)]
    pub fn check<R>(&self, checks: impl FnOnce(&mut Checker) -> R) -> Option<R> {
        let context = lifecycle::enter(self.caller)?;
        Some(Checker::run(&self.hook.call, context, |checker| {
            checker.has_logged = self.has_logged.get();
            let result = checks(checker);
            self.has_logged.set(checker.has_logged);
            result
        }))
    }

    pub fn hook(&self) -> &'static Hook {
        self.hook
    }

    pub fn unit(&self) -> usize {
        self.hook.behaviour.unit.into()
    }

    /// The bytes in `count` of the call's characters.
    pub fn bytes(&self, count: usize) -> usize {
        count.saturating_mul(self.unit())
    }

    pub fn fortify_argument(&self) -> Option<usize> {
        self.hook.behaviour.fortified.map(usize::from)
    }

    /// The destination's size in bytes as the compiler knew it, or `usize::MAX`.
    pub fn fortified(&self) -> usize {
        self.fortify_argument().map_or(usize::MAX, |index| self.bytes(self.args[index]))
    }

    /// An `int` argument, which leaves the upper half of its register undefined. Negative counts as 0.
    pub fn count(&self, index: usize) -> usize {
        (self.args[index] as i32).max(0) as usize
    }

    pub fn text(&self, address: usize, units: usize) -> Text {
        Text { address, unit: self.unit(), units }
    }

    /// Calls the real function with the arguments as they now are, and a seventh from the caller's stack.
    pub fn real(&self) -> usize {
        let [a, b, c, d, e, f] = self.args;
        self.call(&self.hook.real, [a, b, c, d, e, f, self.word_at(self.caller.sp)])
    }

    /// Calls a relative of the hooked function with arguments that the program gave.
    pub fn call<const N: usize>(&self, function: &Real, args: [usize; N]) -> usize {
        // SAFETY: see the module.
        unsafe { function.call(args) }
    }

    /// The arguments after the one at `last_named`.
    pub fn list(&self, last_named: usize, list: List) -> VaList {
        let mut rest = self.all;
        match list {
            List::Inline => (0..=last_named).for_each(|_| _ = rest.advance(Class::Integer)),
            // SAFETY: see the module.
            List::Pointer => rest = unsafe { *(self.args[last_named + 1] as *const VaList) },
        }
        rest
    }

    pub fn word_at(&self, address: usize) -> usize {
        // SAFETY: see the module.
        unsafe { (address as *const usize).read_unaligned() }
    }

    /// The character at `index` of a string whose characters have `unit` bytes.
    #[inline]
    pub fn character(&self, unit: usize, address: usize, index: usize) -> u32 {
        // SAFETY: see the module.
        unsafe {
            if unit == 1 {
                (address as *const u8).add(index).read().into()
            } else {
                (address as *const u32).add(index).read_unaligned()
            }
        }
    }

    /// A string's length in characters of `unit` bytes, or `most` if it is longer.
    pub fn length_in(&self, unit: usize, address: usize, most: usize) -> usize {
        match (unit, most) {
            (_, 0) => 0,
            (1, usize::MAX) => self.call(real!(c"strlen"), [address]),
            (1, _) => self.call(real!(c"strnlen"), [address, most]),
            (_, usize::MAX) => self.call(real!(c"wcslen"), [address]),
            _ => self.call(real!(c"wcsnlen"), [address, most.min(isize::MAX as usize / unit)]),
        }
    }

    pub fn length(&self, address: usize, most: usize) -> usize {
        self.length_in(self.unit(), address, most)
    }

    /// How many characters two strings have in common before one ends.
    pub fn common_prefix(&self, left: usize, right: usize, most: usize) -> usize {
        if self.unit() == 1 {
            // SAFETY: see the module.
            return unsafe { vector::common_prefix(left, right, most) };
        }
        self.common_prefix_by(left, right, most, |character| character)
    }

    /// The same, where characters count as equal once they are folded.
    pub fn common_prefix_by(&self, left: usize, right: usize, most: usize, fold: impl Fn(u32) -> u32) -> usize {
        let parts = |index: &usize| {
            let (one, other) = (self.character(self.unit(), left, *index), self.character(self.unit(), right, *index));
            one == 0 || one != other && fold(one) != fold(other)
        };
        (0..most).find(parts).unwrap_or(most)
    }

    pub fn copy(&self, to: usize, from: usize, bytes: usize) {
        // SAFETY: see the module.
        unsafe { (to as *mut u8).copy_from(from as *const u8, bytes) };
    }

    pub fn zero(&self, to: usize, bytes: usize) {
        // SAFETY: see the module.
        unsafe { (to as *mut u8).write_bytes(0, bytes) };
    }
}
