//! Runs an unwind program to get the rule for one address.

#![forbid(unsafe_code)]

use super::eh_frame::{Cursor, Program};
use crate::arch::{DWARF_FP, DWARF_RETURN_ADDRESS, DWARF_SP, WORD};

const REMEMBERED_STATES: usize = 4;
const OP_DEREF: u8 = 0x06;
const OP_FP_PLUS: u8 = 0x70 + DWARF_FP as u8;

/// How to find a frame's canonical frame address (CFA): the caller's stack pointer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Base {
    /// The walk stops here: there is no rule, or one that needs a register that we do not follow.
    #[default]
    Unknown,
    /// The walk stops here, at the thread's first frame.
    Outermost,
    /// The stack pointer plus the offset.
    Sp,
    /// The frame pointer plus the offset.
    Fp,
    /// Stored at the frame pointer plus the offset, in a function that realigns its stack.
    StoredAtFp,
    /// The code has no rule, and the frame pointer may lead to the caller's and to the return address.
    Guessed,
    /// The frame is a signal's context, which holds the interrupted registers.
    SignalContext,
}

/// Where the caller's frame pointer is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum SavedFp {
    #[default]
    InPlace,
    WordsBelowCfa(u8),
    AtFp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Rule {
    pub offset: i32,
    pub base: Base,
    pub saved_fp: SavedFp,
    /// The words directly under the CFA that hold the return address and saved registers.
    pub saved_words: u8,
}

#[derive(Clone, Copy, Default)]
struct Row {
    base: Base,
    offset: i64,
    saved_fp: SavedFp,
    /// Bit `n` is set once a register has been saved `n + 1` words under the CFA.
    saved_slots: u32,
    return_address: Option<i64>,
    outermost: bool,
}

impl Row {
    fn set_base(&mut self, register: u64) {
        self.base = match register {
            DWARF_SP => Base::Sp,
            DWARF_FP => Base::Fp,
            _ => Base::Unknown,
        };
    }

    fn save(&mut self, register: u64, from_cfa: i64) {
        let words = u8::try_from(-from_cfa / WORD as i64).ok().filter(|words| *words > 0);
        self.saved_slots |= words.and_then(|words| 1u32.checked_shl(u32::from(words) - 1)).unwrap_or(0);
        match register {
            DWARF_FP => self.saved_fp = words.map_or(SavedFp::InPlace, SavedFp::WordsBelowCfa),
            DWARF_RETURN_ADDRESS => self.return_address = Some(from_cfa),
            _ => {}
        }
    }

    /// The register is now somewhere that is not a slot of this frame.
    fn unsave(&mut self, register: u64) {
        match register {
            DWARF_FP => self.saved_fp = SavedFp::InPlace,
            DWARF_RETURN_ADDRESS => self.return_address = None,
            _ => {}
        }
    }
}

/// The offset in an expression that is "frame pointer plus offset" followed by exactly `rest`.
fn from_fp(mut expression: Cursor, rest: &[u8]) -> Option<i64> {
    let offset = (expression.byte()? == OP_FP_PLUS).then(|| expression.signed())??;
    (expression.0 == rest).then_some(offset)
}

/// Runs `code` until it passes `target` bytes into the function.
fn run(program: &Program, mut code: Cursor, target: u64, initial: Row) -> Option<Row> {
    let (mut row, mut location) = (initial, 0);
    let (mut remembered, mut depth) = ([initial; REMEMBERED_STATES], 0);
    let scaled = |factored: i64| factored.wrapping_mul(program.data_factor);
    let restore = |row: &mut Row, register| match register {
        DWARF_FP => row.saved_fp = initial.saved_fp,
        DWARF_RETURN_ADDRESS => row.return_address = initial.return_address,
        _ => {}
    };
    while location * program.code_factor <= target
        && let Some(opcode) = code.byte()
    {
        let operand = u64::from(opcode & 0x3f);
        match opcode {
            0x40..0x80 => location += operand,
            0x80..0xc0 => row.save(operand, scaled(code.unsigned()? as i64)),
            0xc0.. => restore(&mut row, operand),
            0x00 => {}
            0x02 => location += u64::from(code.byte()?),
            0x03 => location += u64::from(u16::from_le_bytes(code.array()?)),
            0x04 => location += u64::from(u32::from_le_bytes(code.array()?)),
            0x05 => row.save(code.unsigned()?, scaled(code.unsigned()? as i64)),
            0x06 => restore(&mut row, code.unsigned()?),
            0x07 => row.outermost |= code.unsigned()? == DWARF_RETURN_ADDRESS,
            0x08 => row.unsave(code.unsigned()?),
            0x09 | 0x14 | 0x15 => row.unsave((code.unsigned()?, code.unsigned()?).0),
            0x0a => (*remembered.get_mut(depth)?, depth) = (row, depth + 1),
            0x0b => (row, depth) = (remembered[depth.checked_sub(1)?], depth - 1),
            0x0c | 0x12 => {
                row.set_base(code.unsigned()?);
                row.offset = if opcode == 0x0c { code.unsigned()? as i64 } else { scaled(code.signed()?) };
            }
            0x0d => row.set_base(code.unsigned()?),
            0x0e => row.offset = code.unsigned()? as i64,
            0x0f => {
                (row.base, row.offset) =
                    from_fp(code.block()?, &[OP_DEREF]).map_or((Base::Unknown, 0), |offset| (Base::StoredAtFp, offset))
            }
            0x10 | 0x16 => {
                let (register, expression) = (code.unsigned()?, code.block()?);
                row.unsave(register);
                if opcode == 0x10 && register == DWARF_FP && from_fp(expression, &[]) == Some(0) {
                    row.saved_fp = SavedFp::AtFp;
                }
            }
            0x11 => row.save(code.unsigned()?, scaled(code.signed()?)),
            0x13 => row.offset = scaled(code.signed()?),
            0x2e => _ = code.unsigned()?,
            _ => return None,
        }
    }
    Some(row)
}

/// The rule that holds while the instruction at `address` runs.
pub fn rule_at(program: &Program, address: usize) -> Option<Rule> {
    if program.is_signal_return {
        return Some(Rule { base: Base::SignalContext, ..Rule::default() });
    }
    let initial = run(program, program.initial, u64::MAX, Row::default())?;
    let row = run(program, program.instructions, (address - program.function_start) as u64, initial)?;
    if row.outermost {
        return Some(Rule { base: Base::Outermost, ..Rule::default() });
    }
    (row.return_address == Some(-(WORD as i64))).then_some(Rule {
        base: row.base,
        offset: row.offset.try_into().ok()?,
        saved_fp: row.saved_fp,
        saved_words: row.saved_slots.trailing_ones() as u8,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(instructions: &[u8], address: usize) -> Option<Rule> {
        // On entry the CFA is sp + 8, with the return address just under it.
        let initial = Cursor(&[0x0c, 7, 8, 0x90, 1]);
        let instructions = Cursor(instructions);
        rule_at(
            &Program {
                function_start: 0,
                code_factor: 1,
                data_factor: -8,
                is_signal_return: false,
                initial,
                instructions,
            },
            address,
        )
    }

    #[test]
    fn follows_a_prologue() {
        // push rbp; mov rbp, rsp; push rbx
        let prologue = [0x41, 0x0e, 16, 0x86, 2, 0x43, 0x0d, 6, 0x41, 0x83, 3];
        let saved_fp = SavedFp::WordsBelowCfa(2);
        assert_eq!(
            rule(&prologue, 0),
            Some(Rule { base: Base::Sp, offset: 8, saved_fp: SavedFp::InPlace, saved_words: 1 })
        );
        assert_eq!(rule(&prologue, 1), Some(Rule { base: Base::Sp, offset: 16, saved_fp, saved_words: 2 }));
        assert_eq!(rule(&prologue, 9), Some(Rule { base: Base::Fp, offset: 16, saved_fp, saved_words: 3 }));
    }

    #[test]
    fn returns_to_the_state_before_an_early_epilogue() {
        let program = [0x41, 0x0e, 48, 0x44, 0x0a, 0x0e, 8, 0x41, 0x0b];
        assert_eq!([4, 5, 6].map(|address| rule(&program, address).unwrap().offset), [48, 8, 48]);
    }

    #[test]
    fn a_register_saved_among_the_locals_is_no_bound() {
        assert_eq!(rule(&[0x83, 6], 0).unwrap().saved_words, 1);
    }

    #[test]
    fn follows_a_realigned_stack() {
        let found = rule(&[0x10, 6, 2, 0x76, 0, 0x0f, 3, 0x76, 0x78, 6], 0).unwrap();
        assert_eq!((found.base, found.offset, found.saved_fp), (Base::StoredAtFp, -8, SavedFp::AtFp));
    }
}
