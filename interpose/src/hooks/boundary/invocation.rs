//! One call of a hooked function.

use std::cell::Cell;
use std::marker::PhantomData;

use super::{Argument, Lent, Pointer, relatives};
use crate::arch::Registers;
use crate::arch::arguments::Arguments;
use crate::check::access::{Checker, Text};
use crate::heap::Request;
use crate::hooks::malloc;
use crate::hooks::row::{Hook, WIDE};
use crate::lifecycle;
use crate::loader::symbols;

pub enum Next {
    /// Go on to the real function, with the arguments as they now are, and leave no frame behind.
    Forward,
    Return(usize),
}

/// The real function with its arguments, some of which may be replaced by memory that lasts for `'a`.
#[derive(Clone, Copy)]
pub struct RealCall<'a> {
    hook: &'static Hook,
    arguments: Arguments,
    caller: Registers,
    lent: PhantomData<&'a ()>,
}

impl<'a> RealCall<'a> {
    pub fn with(mut self, argument: Argument<Pointer>, replacement: impl Into<Lent<'a>>) -> Self {
        self.arguments.set(argument.position, replacement.into().address());
        self
    }

    pub fn with_count(mut self, argument: Argument<usize>, count: usize) -> Self {
        self.arguments.set(argument.position, count);
        self
    }

    pub fn run(&self) -> usize {
        // SAFETY: it is the function that the program is calling, with the program's arguments or others of their types.
        unsafe { self.arguments.pass_to(self.hook.real.address(), self.caller) }
    }
}

pub struct Invocation {
    real: RealCall<'static>,
    /// A fortified call's size of its destination, in characters.
    room: Option<Argument<usize>>,
    /// A fortified printf's level of checking.
    flag: Option<i32>,
    has_logged: Cell<bool>,
}

impl Invocation {
    /// # Safety
    /// `caller` has called the hook's symbol with these arguments, and that call outlasts the result.
    #[inline(always)]
    pub unsafe fn new(hook: &'static Hook, arguments: Arguments, caller: Registers) -> Self {
        let real = RealCall { hook, arguments, caller, lent: PhantomData };
        Self { real, room: None, flag: None, has_logged: Cell::new(false) }
    }

    #[inline(always)]
    pub fn check<R>(&self, checks: impl FnOnce(&mut Checker) -> R) -> Option<R> {
        let context = lifecycle::enter(self.caller())?;
        Some(Checker::run(&self.hook().call, context, |checker| {
            checker.has_logged = self.has_logged.get();
            let result = checks(checker);
            self.has_logged.set(checker.has_logged);
            result
        }))
    }

    #[inline(always)]
    pub fn hook(&self) -> &'static Hook {
        self.real.hook
    }

    #[inline(always)]
    pub fn caller(&self) -> Registers {
        self.real.caller
    }

    /// The arguments as they now are.
    pub fn arguments(&self) -> Arguments {
        self.real.arguments
    }

    pub fn set_count(&mut self, argument: Argument<usize>, count: usize) {
        self.real.arguments.set(argument.position, count);
    }

    /// Calls the real function with the arguments as they now are.
    pub fn real(&self) -> usize {
        self.real.run()
    }

    /// Calls a real function that returns a pointer, with null for one argument.
    pub fn real_with_null<'a>(&self, argument: Argument<Pointer<'a>>) -> Pointer<'a> {
        // SAFETY: the result goes to the program, which may use it as it does the pointers that it gave.
        unsafe { Pointer::assume(self.real.with(argument, Pointer::default()).run()) }
    }

    /// A new block that this call is to return, or null.
    pub fn allocate(&self, request: Request) -> Pointer<'_> {
        // SAFETY: the block is the program's from now on, like one that it gave.
        unsafe { Pointer::assume(malloc::allocate(&self.hook().call, self.caller(), request)) }
    }

    /// The same call, yet to be made.
    pub fn real_call(&self) -> RealCall<'_> {
        self.real
    }

    /// The same, for a destination that is no longer the one whose size a fortified call was given.
    pub fn unfortified_call(&self) -> RealCall<'_> {
        self.room.map_or(self.real, |room| self.real.with_count(room, usize::MAX / WIDE))
    }

    /// Calls the function of this name in any module, also one that was loaded late or privately.
    pub fn real_anywhere(&self) -> Option<usize> {
        let function = symbols::find_anywhere(self.hook().real.name())?;
        // SAFETY: a function of the name that the program called, with the program's arguments.
        Some(unsafe { self.real.arguments.pass_to(function, self.caller()) })
    }

    #[inline(always)]
    pub fn is_fortified(&self) -> bool {
        self.hook().is_fortified
    }

    #[inline(always)]
    pub fn set_room(&mut self, room: Argument<usize>) {
        self.room = Some(room);
    }

    /// The destination's size in bytes as the compiler knew it, or `usize::MAX`.
    pub fn fortified(&self) -> usize {
        self.room.map_or(usize::MAX, |room| self.bytes(*room))
    }

    pub fn set_flag(&mut self, flag: i32) {
        self.flag = Some(flag);
    }

    pub fn flag(&self) -> Option<i32> {
        self.flag
    }

    /// The bytes in one of the characters that the call counts in.
    pub fn unit(&self) -> usize {
        self.hook().unit.into()
    }

    /// The bytes in `count` of the call's characters.
    pub fn bytes(&self, count: usize) -> usize {
        count.saturating_mul(self.unit())
    }

    pub fn text(&self, string: Pointer, units: usize) -> Text {
        Text { address: string.address(), unit: self.unit(), units }
    }

    /// A string with its terminator.
    pub fn whole_text(&self, string: Pointer) -> Text {
        self.text(string, self.length(string, usize::MAX) + 1)
    }

    /// A string's length in the call's characters, or `most` if it is longer.
    pub fn length(&self, string: Pointer, most: usize) -> usize {
        relatives::length(self.unit(), string, most)
    }

    /// A string's characters, on and on.
    pub fn characters(&self, string: Pointer) -> impl Iterator<Item = u32> {
        let unit = self.unit();
        (0..).map(move |index| string.character(unit, index))
    }
}
