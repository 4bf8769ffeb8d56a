//! Everything that depends on the processor.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
compile_error!("libcutrace.so supports x86-64 Linux with glibc");

#[macro_use]
mod x86_64;
pub use x86_64::*;
