//! Tests of the crate through its public interface. None needs a GPU.

mod assembly;
mod checks;
mod damage;
mod dumps;
mod images;
mod launch;
mod machine;
mod rewriting;

use cutrace_kernels::{Error, Frame, Module, Options, Twin};

/// Where the tests' twins believe the original's variables to be.
const VARIABLES: u64 = 0x7000_0000_0000;

fn fixture(name: &str) -> Vec<u8> {
    let packed = std::fs::read(format!("{}/tests/fixtures/{name}.zst", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut bytes = Vec::with_capacity(1 << 20);
    ruzstd::decoding::FrameDecoder::new().decode_all_to_vec(&packed, &mut bytes).unwrap();
    bytes
}

fn twin_of(image: &[u8], kernel: &str, options: Options) -> Result<Twin, Error> {
    Module::find(image, 90)?.twin(kernel, options, |_| Some(VARIABLES..VARIABLES + 32))
}

/// A module with a kernel `k`, whose arguments `a`, `b` and `n` are in registers of the same names.
fn module(before: &str, body: &str) -> Vec<u8> {
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n{before}
        .visible .entry k(.param .u64 pa, .param .u64 pb, .param .u64 pn) {{
            .reg .b64 a, b, n, %rd<9>; .reg .b32 %r<9>; .reg .f32 %f<9>; .reg .pred %p<3>;
            ld.param.u64 a, [pa]; ld.param.u64 b, [pb]; ld.param.u64 n, [pn];
            {body}
            ret;
        }}"
    );
    text.into_bytes()
}

/// `function file:line`, with a `+` for an inlined frame.
fn places(frames: &[Frame]) -> Vec<String> {
    let mark = |frame: &Frame| if frame.is_inlined { "+" } else { "" };
    frames.iter().map(|frame| format!("{}{} {}:{}", mark(frame), frame.function, frame.file, frame.line)).collect()
}
