//! The functions of libc that a hook calls besides its own, with their types.

use std::ffi::{CStr, c_int};

use super::{Lent, List, Pointer};
use crate::arch::variadic::Passed;
use crate::hooks::row::symbol;
use crate::loader::symbols::{Real, real};
use crate::sys;

/// Each line is a function's declaration in libc's header.
macro_rules! relatives {
    ($($visibility:vis fn $name:ident $(<$life:lifetime>)? ($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[inline(always)]
        $visibility fn $name $(<$life>)? ($($parameter: $type),*) -> $result {
            const NAME: &CStr = symbol(concat!(stringify!($name), "\0"));
            let address = real!(NAME).address();
            // SAFETY: the line has the function's type, in which each pointer is the program's or borrowed.
            let function = unsafe { std::mem::transmute::<usize, extern "C" fn($($type),*) -> $result>(address) };
            function($($parameter),*)
        }
    )*};
}

relatives! {
    fn strlen(string: Pointer) -> usize;
    fn strnlen(string: Pointer, most: usize) -> usize;
    fn wcslen(string: Pointer) -> usize;
    fn wcsnlen(string: Pointer, most: usize) -> usize;
    pub fn memchr<'a>(start: Pointer<'a>, byte: c_int, length: usize) -> Pointer<'a>;
    pub fn strchrnul<'a>(string: Pointer<'a>, byte: c_int) -> Pointer<'a>;
    pub fn strspn(string: Pointer, accepted: Pointer) -> usize;
    pub fn strcspn(string: Pointer, rejected: Pointer) -> usize;
    pub fn wcsspn(string: Pointer, accepted: Pointer) -> usize;
    pub fn wcscspn(string: Pointer, rejected: Pointer) -> usize;
    pub fn tolower(character: u32) -> u32;
    pub fn towlower(character: u32) -> u32;
    pub fn wcstombs(to: Pointer, from: Pointer, limit: usize) -> usize;
    pub fn __ctype_get_mb_cur_max() -> usize;
    fn nl_langinfo(item: libc::nl_item) -> Pointer<'static>;
    pub fn fputs(string: Pointer, stream: Pointer) -> c_int;
    pub fn feof_unlocked(stream: Pointer) -> c_int;
    pub fn ferror_unlocked(stream: Pointer) -> c_int;
    fn poll(entry: &mut libc::pollfd, count: libc::nfds_t, timeout: c_int) -> c_int;
    pub fn execve(path: Pointer, arguments: Lent, environment: Lent) -> c_int;
    pub fn execvpe(name: Pointer, arguments: Lent, environment: Lent) -> c_int;
    pub fn time(now: Pointer) -> libc::time_t;
    pub fn gettimeofday(now: Pointer, zone: Pointer) -> c_int;
    pub fn clock_gettime(clock: libc::clockid_t, now: Pointer) -> c_int;
    pub fn pthread_mutex_lock(mutex: Pointer) -> usize;
    pub fn pthread_mutex_unlock(mutex: Pointer) -> usize;
    fn gnu_get_libc_version() -> Pointer<'static>;
    pub fn siglongjmp(target: Pointer, value: c_int) -> ();

    fn vsprintf(to: Lent, format: Pointer, list: Passed) -> c_int;
    fn vsnprintf(to: Lent, limit: usize, format: Pointer, list: Passed) -> c_int;
    fn vswprintf(to: Lent, limit: usize, format: Pointer, list: Passed) -> c_int;
    fn __vsprintf_chk(to: Lent, flag: c_int, room: usize, format: Pointer, list: Passed) -> c_int;
    fn __vsnprintf_chk(to: Lent, limit: usize, flag: c_int, room: usize, format: Pointer, list: Passed) -> c_int;
    fn __vswprintf_chk(to: Lent, limit: usize, flag: c_int, room: usize, format: Pointer, list: Passed) -> c_int;
}

/// A string's length in characters of `unit` bytes, or `most` if it is longer.
pub fn length(unit: usize, string: Pointer, most: usize) -> usize {
    match (unit, most) {
        (_, 0) => 0,
        (1, usize::MAX) => strlen(string),
        (1, _) => strnlen(string, most),
        (_, usize::MAX) => wcslen(string),
        _ => wcsnlen(string, most.min(isize::MAX as usize / unit)),
    }
}

/// Whether the running glibc is 2.`minor` or later.
pub fn is_libc_at_least(minor: u32) -> bool {
    let version = gnu_get_libc_version().as_string().to_str().unwrap_or_default();
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0u32));
    (numbers.next(), numbers.next()) >= (Some(2), Some(minor))
}

/// The first byte of the locale's decimal point.
pub fn decimal_point() -> u8 {
    nl_langinfo(libc::RADIXCHAR).load()
}

/// Whether a read is known to have to wait for input.
pub fn would_wait(descriptor: c_int) -> bool {
    let mut entry = libc::pollfd { fd: descriptor, events: libc::POLLIN, revents: 0 };
    sys::sandbox::allows(libc::SYS_poll, &[]) && poll(&mut entry, 1, 0) == 0
}

/// A call of the `sprintf` family, which can be made more than once, in the form that the program used.
#[derive(Clone, Copy)]
pub struct Printer<'a> {
    pub unit: usize,
    pub format: Pointer<'a>,
    pub list: List<'a>,
    /// A fortified call's flag and room.
    pub fortified: Option<(c_int, usize)>,
}

impl Printer<'_> {
    /// `limit` counts characters.
    pub fn print(self, to: Pointer, limit: Option<usize>) -> c_int {
        self.print_to_lent(to.into(), limit)
    }

    pub fn print_to_slice(self, own: &mut [u8]) -> c_int {
        let limit = own.len() / self.unit;
        self.print_to_lent(Lent::of_mut(own), Some(limit))
    }

    fn print_to_lent(mut self, to: Lent, limit: Option<usize>) -> c_int {
        let (format, list) = (self.format, self.list.0.passed());
        match (self.unit, limit, self.fortified) {
            (1, None, None) => vsprintf(to, format, list),
            (1, None, Some((flag, room))) => __vsprintf_chk(to, flag, room, format, list),
            (1, Some(limit), None) => vsnprintf(to, limit, format, list),
            (1, Some(limit), Some((flag, _))) => __vsnprintf_chk(to, limit, flag, usize::MAX, format, list),
            (_, limit, None) => vswprintf(to, limit.unwrap_or(0), format, list),
            (_, limit, Some((flag, _))) => __vswprintf_chk(to, limit.unwrap_or(0), flag, usize::MAX, format, list),
        }
    }
}

/// What a call of the `scanf` family reads.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Stdin,
    Stream(Pointer<'a>),
    String(Pointer<'a>),
}

/// libc has the `scanf` family once for each of these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Gnu,
    C99,
    C23,
}

/// Calls the member of the `scanf` family that takes this input and a `va_list`.
pub fn scan(dialect: Dialect, unit: usize, input: Input, format: Pointer, mut list: List) -> c_int {
    macro_rules! in_dialect {
        ($name:literal) => {
            match dialect {
                Dialect::Gnu => real!(symbol(concat!($name, "\0"))),
                Dialect::C99 => real!(symbol(concat!("__isoc99_", $name, "\0"))),
                Dialect::C23 => real!(symbol(concat!("__isoc23_", $name, "\0"))),
            }
        };
    }
    let function: &Real = match (input, unit) {
        (Input::Stdin, 1) => in_dialect!("vscanf"),
        (Input::Stream(_), 1) => in_dialect!("vfscanf"),
        (Input::String(_), 1) => in_dialect!("vsscanf"),
        (Input::Stdin, _) => in_dialect!("vwscanf"),
        (Input::Stream(_), _) => in_dialect!("vfwscanf"),
        (Input::String(_), _) => in_dialect!("vswscanf"),
    };
    let (format, list) = (format.address(), list.0.passed().address());
    // SAFETY: each takes its input unless that is stdin, a format and a list: the program's, and one that we hold.
    let result = unsafe {
        match input {
            Input::Stdin => function.call([format, list]),
            Input::Stream(from) | Input::String(from) => function.call([from.address(), format, list]),
        }
    };
    result as c_int
}
