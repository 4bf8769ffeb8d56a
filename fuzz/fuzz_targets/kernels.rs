//! Reads arbitrary bytes as a module and as a core dump, and writes a twin of each kernel.
//!
//! ```text
//! mkdir -p fuzz/corpus/kernels && zstd -d kernels/tests/fixtures/*.zst --output-dir-flat fuzz/corpus/kernels
//! CUTRACE_PREBUILT_LIBRARY=/dev/null cargo fuzz run --sanitizer none kernels -- -max_total_time=600 -max_len=300000
//! ```

#![no_main]

use std::io::Read;

use cutrace_kernels::{Fault, Launch, Module, Options, Table, measure};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = measure(|offset, buffer| bytes.get(offset..).unwrap_or_default().read(buffer).unwrap());
    let _ = Fault::read(bytes);
    let Ok(module) = Module::find(bytes, 89) else { return };
    let options = Options { clamp: bytes.len() % 2 == 1, registers: Some(32) };
    for kernel in module.kernels() {
        let Ok(twin) = module.twin(kernel, options, |name| Some(4096..8192).filter(|_| !name.starts_with('$'))) else {
            continue;
        };
        twin.extra_argument(Launch { table: 0, clock: 0, tag: 1 }, &Table::new(0, [], 64), &[], |_, _| Some(4096));
        twin.frames(bytes.len() % twin.sites().len().max(1));
    }
});
