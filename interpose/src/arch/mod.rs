//! Everything that depends on the processor. Each has a folder with the same items, which `docs/architecture.md` lists.

#[cfg(not(all(any(target_arch = "x86_64", target_arch = "x86"), target_os = "linux", target_env = "gnu")))]
compile_error!("libcutrace.so supports x86-64 and i386 Linux with glibc");

#[macro_use]
mod symbols;
#[macro_use]
mod x86;

#[macro_use]
#[cfg_attr(target_arch = "x86", path = "i386/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod native;
pub mod builtins;
pub mod forgiving;
pub use native::*;
pub use x86::instruction;

pub const WORD: usize = size_of::<usize>();

/// What an unwinder needs of a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Registers {
    /// A return address, or an interrupted instruction's address plus one.
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
}

/// The state in which a debugger is to find a thread.
#[cfg_attr(target_arch = "x86", expect(dead_code))]
pub struct Scene {
    pub pc: usize,
    pub sp: usize,
    pub arguments: arguments::Arguments,
    /// Of a call that is shown as finished.
    pub result: Option<usize>,
    pub mask: u64,
    pub signal_stack: libc::stack_t,
}

#[cfg_attr(target_arch = "x86", expect(dead_code))]
pub trait Stage {
    fn prepare() -> Scene;
}

/// How an argument is passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// No wider than a pointer.
    Integer,
    LongLong,
    Double,
    LongDouble,
}
