//! libcutrace.so: checks and logs a program's allocation, copy, string and CUDA calls from inside it.
//!
//! ```text
//! hooks, cuda -> check, crash, leaks -> heap, unwind, loader -> trace        all on: process, sys, arch
//! ```
//!
//! The code runs in somebody else's process, at any time: before constructors, in signal handlers, on
//! tiny stacks, in forked children. `docs/architecture.md` has the rules that follow from that.

// The unit tests are built without the exported hooks, which are what uses most of the code.
#![cfg_attr(test, allow(dead_code, unused_imports))]

#[macro_use]
mod arch;
mod check;
mod crash;
mod cuda;
mod heap;
mod hooks;
mod leaks;
mod loader;
mod process;
mod services;
mod sys;
mod trace;
mod unwind;
