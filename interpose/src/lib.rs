//! libcutrace.so: checks and logs a program's allocation, copy, string and CUDA calls from inside it.
//!
//! Each row uses only the rows below it, and modules that share a row do not use each other.
//! `tests/layers.rs` holds them to that.
//!
//! ```text
//! hooks                  the exported symbols; the only code that trusts the program's arguments
//! lifecycle              start, fork, exec and exit
//! crash, leaks, cuda     fatal signals; lost blocks; device memory and kernels
//! check                  bounds, judgement and findings
//! thread                 one thread's heap cache, stack cache and writer
//! inventory              the live blocks by stack, for a trace that loses events
//! heap, unwind, trace    blocks; call stacks; the trace file
//! loader                 modules, symbols and variables
//! env                    options, identity, the epoch and caveats
//! sys                    system calls, locks and containers
//! arch                   the processor
//! ```
//!
//! The code runs in somebody else's process, at any time: before constructors, in signal handlers, on
//! tiny stacks, in forked children. `docs/architecture.md` has the rules that follow from that.

// The unit tests are built without the exported hooks, which are what uses most of the code.
#![cfg_attr(test, allow(dead_code, unused_imports, unused_macros))]
// The lower layers have items that only CUDA uses, and constants that are trivial in so few addresses.
#![cfg_attr(target_pointer_width = "32", allow(dead_code, clippy::modulo_one, clippy::unnecessary_min_or_max))]

#[macro_use]
mod arch;
#[macro_use]
mod sys;

mod check;
mod crash;
#[cfg_attr(target_pointer_width = "32", path = "cuda/absent.rs")]
mod cuda;
mod env;
mod heap;
mod hooks;
mod inventory;
mod leaks;
mod lifecycle;
mod loader;
mod thread;
mod trace;
mod unwind;
