//! Damaged input gives an error or a result, and never a panic. `fuzz/` searches further.

use cutrace_kernels::{Fault, Launch, Module, Options, Table, measure};

use crate::fixture;

/// Returns whether anything could be read.
fn read(bytes: &[u8]) -> bool {
    let _ =
        measure(|offset, buffer| std::io::Read::read(&mut bytes.get(offset..).unwrap_or_default(), buffer).unwrap());
    let mut is_readable = Fault::read(bytes).is_ok();
    for module in [75, 86].into_iter().flat_map(|device| Module::find(bytes, device)) {
        for (kernel, clamp) in module.kernels().zip([false, true].into_iter().cycle()) {
            let Ok(twin) = module.twin(kernel, Options { clamp, registers: Some(32) }, |_| None) else { continue };
            twin.extra_argument(Launch { table: 0, clock: 0, tag: 1 }, &Table::new(0, [], 64), &[], |_, _| {
                Some(u64::MAX)
            });
            twin.frames(0);
            is_readable = true;
        }
    }
    is_readable
}

fn survives(name: &str, rounds: u64, damage: impl Fn(&mut Vec<u8>, &mut fastrand::Rng)) {
    let whole = fixture(name);
    let is_readable = |seed: &u64| {
        let mut bytes = whole.clone();
        damage(&mut bytes, &mut fastrand::Rng::with_seed(*seed));
        read(&bytes)
    };
    let readable = (0..rounds).filter(is_readable).count();
    assert!(readable > 0, "{name} was always refused, so little of the parser ran");
}

#[test]
fn damaged_binaries_cause_no_panic() {
    for name in ["none.fatbin", "speed.fatbin", "size.fatbin", "sample.cubin", "misaligned.dump", "store.dump"] {
        let whole = fixture(name);
        let used: Vec<_> = (0..whole.len() - 8).step_by(4).filter(|at| whole[*at] != 0).collect();
        survives(name, 100, |bytes, random| {
            for _ in 0..random.usize(1..8) {
                let word = [0, 1, u64::MAX, 1 << 63, random.u64(..), random.u64(..64)][random.usize(..6)];
                let length = 1 << random.u32(..4);
                bytes[used[random.usize(..used.len())]..][..length].copy_from_slice(&word.to_le_bytes()[..length]);
            }
        });
    }
}

#[test]
fn damaged_ptx_causes_no_panic() {
    let words = ["{", "}", "[", "]", "(", ",", ";", "-", "\"", "é", "_", "0xffffffffffffffff", "9223372036854775807"];
    survives("sample.ptx", 150, |bytes, random| {
        let text = String::from_utf8(std::mem::take(bytes)).unwrap();
        let mut parts: Vec<_> = text.split_inclusive([' ', '\t', '\n', '+', '[']).collect();
        for _ in 0..random.usize(1..4) {
            let (at, other) = (random.usize(..parts.len()), random.usize(..parts.len()));
            parts[at] = if random.bool() { parts[other] } else { words[other % words.len()] };
        }
        *bytes = parts.concat().into_bytes();
    });
}

#[test]
fn deep_braces_are_refused() {
    let deep = crate::module("", &["{".repeat(100_000), "}".repeat(100_000)].concat());
    assert_eq!(crate::twin_of(&deep, "k", Options::default()).err(), Some(cutrace_kernels::Error::Malformed("PTX")));
}
