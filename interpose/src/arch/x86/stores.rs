//! Tells a store from a load by its instruction, for kernels that do not say which one faulted.

#![forbid(unsafe_code)]

pub const LONGEST_INSTRUCTION: usize = 15;

/// Of the prefixes that select among vector instructions, the one that turns `0f 7e` into a load.
const REPEAT: u8 = 0xf3;

/// Whether the instruction that `code` starts with writes its memory operand. `is_at_destination` settles it for a
/// string move, which has two.
pub fn is_store(code: &[u8], is_at_destination: bool) -> bool {
    let is_prefix =
        |byte: &&u8| matches!(**byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | REPEAT);
    let (prefixes, code) = code.split_at(code.iter().take_while(is_prefix).count());
    let repeats = prefixes.contains(&REPEAT);
    // VEX and EVEX name the opcode's map, and stand for that prefix by a 2 in two bits.
    match *code {
        [0xc5, selector, opcode, ..] => is_escaped_store(1, opcode, selector & 3 == 2),
        [0xc4, map, selector, opcode, ..] => is_escaped_store(map & 0x1f, opcode, selector & 3 == 2),
        [0x62, map, selector, _, opcode, ..] => is_escaped_store(map & 7, opcode, selector & 3 == 2),
        [0x0f, 0x38, opcode, ..] => is_escaped_store(2, opcode, repeats),
        [0x0f, 0x3a, opcode, ..] => is_escaped_store(3, opcode, repeats),
        [0x0f, opcode, ..] => is_escaped_store(1, opcode, repeats),
        [0xa4 | 0xa5, ..] => is_at_destination,
        [opcode, operands, ..] => is_plain_store(opcode, operands >> 3 & 7),
        _ => false,
    }
}

/// `variant` is the field of the next byte that extends some opcodes.
fn is_plain_store(opcode: u8, variant: u8) -> bool {
    match opcode {
        // Arithmetic into memory; comparisons come after it.
        0x00..=0x37 => opcode & 7 < 2,
        0x80..=0x83 => variant != 7,
        // push and call; xchg, mov and stos; shifts.
        0x50..=0x57 | 0x68 | 0x6a | 0xe8 => true,
        0x86..=0x89 | 0xa2 | 0xa3 | 0xaa | 0xab | 0xc6 | 0xc7 => true,
        0xc0 | 0xc1 | 0xd0..=0xd3 => true,
        // x87's stores; not and neg; inc and dec.
        0xd9 | 0xdb | 0xdd | 0xdf => matches!(variant, 1..=3 | 6 | 7),
        0xf6 | 0xf7 => matches!(variant, 2 | 3),
        0xfe | 0xff => variant < 2,
        _ => false,
    }
}

/// The maps are those after `0f`, `0f 38` and `0f 3a`.
fn is_escaped_store(map: u8, opcode: u8, repeats: bool) -> bool {
    match (map, opcode) {
        (1, 0x7e) => !repeats,
        // Vector moves; setcc; bit changes, cmpxchg and xadd.
        (1, 0x11 | 0x13 | 0x17 | 0x29 | 0x2b | 0x7f | 0xc3 | 0xd6 | 0xe7) => true,
        (1, 0x90..=0x9f) => true,
        (1, 0xab | 0xb0 | 0xb1 | 0xb3 | 0xbb | 0xc0 | 0xc1 | 0xc7) => true,
        // Masked, compressing and scattering moves.
        (2, 0x2e | 0x2f | 0x8a | 0x8b | 0x8e | 0xa0..=0xa3) => true,
        // Extractions.
        (3, 0x14..=0x17 | 0x19 | 0x1b | 0x1d | 0x39 | 0x3b) => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_stores_from_loads() {
        let pairs: [(&str, &[u8], &[u8]); 8] = [
            ("mov", &[0x48, 0x89, 0x07], &[0x48, 0x8b, 0x07]),
            ("add, cmp", &[0x01, 0x07], &[0x39, 0x07]),
            ("add, cmp with a constant", &[0x83, 0x07, 1], &[0x83, 0x3f, 1]),
            ("mov, movzx", &[0xc6, 0x07, 1], &[0x0f, 0xb6, 0x07]),
            ("movsd", &[0xf2, 0x0f, 0x11, 0x07], &[0xf2, 0x0f, 0x10, 0x07]),
            ("movd, movq", &[0x66, 0x0f, 0x7e, 0x07], &[0xf3, 0x0f, 0x7e, 0x07]),
            ("vmovdqu", &[0xc5, 0xfe, 0x7f, 0x07], &[0xc5, 0xfe, 0x6f, 0x07]),
            ("vmovups", &[0x62, 0xf1, 0x7c, 0x48, 0x11, 0x07], &[0x62, 0xf1, 0x7c, 0x48, 0x10, 0x07]),
        ];
        for (name, store, load) in pairs {
            assert!(is_store(store, false) && !is_store(load, true), "{name}");
        }
        assert!(is_store(&[0xf3, 0xa4], true) && !is_store(&[0xf3, 0xa4], false));
    }
}
