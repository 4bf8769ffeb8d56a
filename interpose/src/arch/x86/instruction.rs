//! Where an interrupted instruction's memory operand lies, and how to run that instruction alone.

#![forbid(unsafe_code)]

use std::mem::offset_of;

use libc::ucontext_t;

pub use super::stores::LONGEST_INSTRUCTION;
use crate::arch::WORD;

/// Where a signal's context keeps the processor's flags.
pub const FLAGS_OFFSET: usize = offset_of!(ucontext_t, uc_mcontext) + WORD * libc::REG_EFL as usize;
/// With this flag, the processor raises `SIGTRAP` after the next instruction.
pub const SINGLE_STEP: usize = 1 << 8;
/// No instruction reads or writes more at one address, but those that save the registers.
pub const WIDEST_ACCESS: usize = 64;

/// The context's registers, in the order in which instructions number them.
#[cfg(target_arch = "x86_64")]
const NUMBERED: [i32; 16] = {
    use libc::*;
    [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11,
        REG_R12, REG_R13, REG_R14, REG_R15,
    ]
};
#[cfg(target_arch = "x86")]
const NUMBERED: [i32; 8] = {
    use libc::*;
    [REG_EAX, REG_ECX, REG_EDX, REG_EBX, REG_ESP, REG_EBP, REG_ESI, REG_EDI]
};
const NO_INDEX: u8 = 4;
const NO_BASE: u8 = 5;
const STRING_REGISTERS: [u8; 2] = [6, 7];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Operand {
    /// The values of the registers that make up the address, or of the one that holds a jump's target.
    pub registers: [Option<usize>; 2],
    /// The first byte that is accessed, where the instruction alone tells it.
    pub address: Option<usize>,
    /// What lies at the address is the next instruction's address.
    pub holds_target: bool,
}

/// For an instruction that `code` starts with, and that has faulted.
pub fn operand(code: &[u8], context: &ucontext_t) -> Option<Operand> {
    decode(code, |number| context.uc_mcontext.gregs[NUMBERED[usize::from(number) % NUMBERED.len()] as usize] as usize)
}

fn decode(code: &[u8], register: impl Fn(u8) -> usize) -> Option<Operand> {
    let is_rex = |byte: u8| WORD == 8 && byte & 0xf0 == 0x40;
    let is_prefix =
        |byte: &&u8| is_rex(**byte) || matches!(**byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let (prefixes, code) = code.split_at(code.iter().take_while(is_prefix).count());
    let rex = prefixes.last().copied().filter(|byte| is_rex(*byte)).unwrap_or(0);
    // The low two bits of `high` select the upper registers for the index and the base. VEX and EVEX invert them.
    let (high, opcode_bytes) = match *code {
        [0xc5, ..] => (0, 3),
        [0xc4, bits, ..] => (!bits >> 5, 4),
        [0x62, bits, ..] => (!bits >> 5, 5),
        [0x0f, 0x38 | 0x3a, ..] => (rex, 3),
        [0x0f, ..] => (rex, 2),
        [0xa4..=0xa7 | 0xaa..=0xaf, ..] => {
            return Some(Operand {
                registers: STRING_REGISTERS.map(|number| Some(register(number))),
                ..Operand::default()
            });
        }
        // These use the stack, or hold their address.
        [0x50..=0x5f | 0x68 | 0x6a | 0xa0..=0xa3 | 0xc2 | 0xc3 | 0xc9 | 0xe8, ..] => return None,
        _ => (rex, 1),
    };
    let (&form, mut rest) = code.get(opcode_bytes..)?.split_first()?;
    let (mode, mut base, mut index, mut scale) = (form >> 6, form & 7, NO_INDEX, 0);
    let is_jump = code[0] == 0xff && matches!(form >> 3 & 7, 2 | 4);
    if mode == 3 {
        let target = register(base | (high & 1) << 3);
        return is_jump.then_some(Operand { registers: [Some(target), None], ..Operand::default() });
    }
    if base == NO_INDEX {
        let (&parts, after) = rest.split_first()?;
        (base, index, scale, rest) = (parts & 7, parts >> 3 & 7 | (high & 2) << 2, parts >> 6, after);
    }
    let base = (mode != 0 || base != NO_BASE).then(|| register(base | (high & 1) << 3));
    let index = (index != NO_INDEX).then(|| register(index));
    let displacement = match mode {
        0 => Some(0),
        // EVEX scales it by a size that depends on the instruction.
        1 if code[0] == 0x62 => None,
        1 => Some(*rest.first()? as i8 as isize),
        _ => Some(i32::from_le_bytes(*rest.first_chunk()?) as isize),
    };
    let sum = |(base, displacement): (usize, isize)| {
        base.wrapping_add(index.unwrap_or(0) << scale).wrapping_add_signed(displacement)
    };
    Some(Operand { registers: [base, index], address: base.zip(displacement).map(sum), holds_target: is_jump })
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    /// Register n holds 0x1000 times n + 1.
    fn decoded(code: &[u8]) -> Option<Operand> {
        decode(code, |number| 0x1000 * (usize::from(number) + 1))
    }

    #[test]
    fn finds_the_address() {
        let cases: [(&str, &[u8], Option<usize>); 8] = [
            ("mov rax, [rdi]", &[0x48, 0x8b, 0x07], Some(0x8000)),
            ("mov eax, [r13 - 8]", &[0x41, 0x8b, 0x45, 0xf8], Some(0xdff8)),
            ("movzx eax, byte [rax + 4 * r12]", &[0x42, 0x0f, 0xb6, 0x04, 0xa0], Some(0x35000)),
            ("mov eax, [r12 + 0x100]", &[0x41, 0x8b, 0x84, 0x24, 0, 1, 0, 0], Some(0xd100)),
            ("vmovdqu ymm0, [r8]", &[0xc4, 0xc1, 0x7e, 0x6f, 0x00], Some(0x9000)),
            ("vmovdqu ymm0, [rsi + 32]", &[0xc5, 0xfe, 0x6f, 0x46, 0x20], Some(0x7020)),
            ("vmovups zmm0, [rdi + 64]", &[0x62, 0xf1, 0x7c, 0x48, 0x10, 0x47, 0x01], None),
            ("mov eax, [rip + 1]", &[0x8b, 0x05, 1, 0, 0, 0], None),
        ];
        for (name, code, address) in cases {
            assert_eq!(decoded(code).unwrap().address, address, "{name}");
        }
    }

    #[test]
    fn names_only_the_registers_that_point() {
        let jump = |code: &[u8]| decoded(code).map(|operand| (operand.registers, operand.holds_target));
        assert_eq!(jump(&[0xff, 0x50, 0x10]), Some(([Some(0x1000), None], true)), "call [rax + 16]");
        assert_eq!(jump(&[0x41, 0xff, 0xd3]), Some(([Some(0xc000), None], false)), "call r11");
        assert_eq!(jump(&[0x48, 0x89, 0x07]), Some(([Some(0x8000), None], false)), "mov [rdi], rax");
        assert_eq!(jump(&[0xf3, 0xa4]), Some(([Some(0x7000), Some(0x8000)], false)), "rep movsb");
        assert_eq!([jump(&[0xc3]), jump(&[0x48, 0x8b]), jump(&[])], [None; 3]);
    }
}
