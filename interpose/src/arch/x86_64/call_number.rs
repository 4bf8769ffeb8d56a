//! Tells a system call's number from the code before it, once the result has replaced it in rax.
//!
//! A wrong number would make another call, so only a plain load followed by plain moves is believed.

#![forbid(unsafe_code)]

use crate::arch::{Registers, WORD};

const RAX: u8 = 0;
const RSI: u8 = 6;
/// How far back the load is looked for.
const PRELUDE_BYTES: usize = 24;
const MOST_NUMBERS: usize = 512;
/// How `__syscall_cancel_arch` ends, which since glibc 2.41 makes every call that can be cancelled. It takes the
/// number in rsi, and has no frame.
const CANCELLABLE_CALL: [u8; 5] = [0x4c, 0x89, 0x5c, 0x24, 0x08];
const DIRECT_CALL: u8 = 0xe8;
const DIRECT_CALL_BYTES: usize = 5;

/// Where a register got its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Source {
    Constant(usize),
    AboveStackPointer(usize),
    AboveFramePointer(usize),
}

/// The load of `register` that `code` starts with, and the rest.
fn load(register: u8, code: &[u8]) -> Option<(Source, &[u8])> {
    Some(match code {
        [opcode, low, high, 0, 0, rest @ ..] if *opcode == 0xb8 + register => {
            (Source::Constant(u16::from_le_bytes([*low, *high]).into()), rest)
        }
        [0x31, 0xc0, rest @ ..] if register == RAX => (Source::Constant(0), rest),
        [0x48, 0x8b, mode, 0x24, offset @ 0..0x80, rest @ ..] if *mode == 0x44 | register << 3 => {
            (Source::AboveStackPointer((*offset).into()), rest)
        }
        [0x48, 0x8b, mode, offset @ 0..0x80, rest @ ..] if *mode == 0x45 | register << 3 => {
            (Source::AboveFramePointer((*offset).into()), rest)
        }
        _ => return None,
    })
}

/// The rest of `code`, if it starts with a move that leaves `kept` and the two pointers alone.
fn after_move(kept: u8, code: &[u8]) -> Option<&[u8]> {
    let (prefix, code) = match code {
        [prefix @ 0x40..=0x4f, rest @ ..] => (*prefix, rest),
        _ => (0, code),
    };
    let is_other = |field: u8, extension: u8| prefix & extension != 0 || ![kept, 4, 5].contains(&(field & 7));
    match code {
        // mov reg, [rsp + offset], then the same with rbp, and with no offset
        [0x8b, mode, 0x24, _, rest @ ..] if mode & 0xc7 == 0x44 && is_other(mode >> 3, 4) => Some(rest),
        [0x8b, mode, _, rest @ ..] if mode & 0xc7 == 0x45 && is_other(mode >> 3, 4) => Some(rest),
        [0x8b, mode, 0x24, rest @ ..] if mode & 0xc7 == 0x04 && is_other(mode >> 3, 4) => Some(rest),
        // mov reg, reg and xor reg, reg
        [0x89 | 0x31, mode @ 0xc0..=0xff, rest @ ..] if is_other(*mode, 1) => Some(rest),
        // mov reg, constant
        [opcode @ 0xb8..=0xbf, _, _, _, _, rest @ ..] if prefix & 8 == 0 && is_other(*opcode, 1) => Some(rest),
        _ => None,
    }
}

/// What `register` holds after `code`, where that is plain to see.
fn source_of(register: u8, code: &[u8]) -> Option<Source> {
    (0..code.len()).rev().find_map(|start| {
        // With this prefix the instruction is about one of the upper registers.
        let is_prefixed = start > 0 && matches!(code[start - 1], 0x41 | 0x45) && code[start] != 0x48;
        let (mut source, mut rest) = load(register, &code[start..]).filter(|_| !is_prefixed)?;
        loop {
            rest = match rest {
                [] => return Some(source),
                [0x41, 0x50..=0x57, after @ ..] | [0x50..=0x57, after @ ..] => {
                    if let Source::AboveStackPointer(offset) = &mut source {
                        *offset += WORD;
                    }
                    after
                }
                _ => after_move(register, rest)?,
            };
        }
    })
}

/// `at.pc` is the address of the `syscall` instruction. `read` gives the readable bytes of a range.
pub fn find(at: Registers, read: fn(usize, usize) -> Vec<u8>) -> Option<u32> {
    let before = |end: usize| Some(read(end.checked_sub(PRELUDE_BYTES)?, PRELUDE_BYTES));
    let before = |end| before(end).filter(|code| code.len() == PRELUDE_BYTES);
    let word_at = |address: usize| Some(usize::from_ne_bytes(read(address, WORD).try_into().ok()?));
    let code = before(at.pc)?;
    let (source, sp) = if code.ends_with(&CANCELLABLE_CALL) {
        let call = word_at(at.sp)?.checked_sub(DIRECT_CALL_BYTES).filter(|call| read(*call, 1) == [DIRECT_CALL])?;
        (source_of(RSI, &before(call)?)?, at.sp + WORD)
    } else {
        (source_of(RAX, &code)?, at.sp)
    };
    let number = match source {
        Source::Constant(number) => number,
        Source::AboveStackPointer(offset) => word_at(sp.wrapping_add(offset))?,
        Source::AboveFramePointer(offset) => word_at(at.fp.wrapping_add(offset))?,
    };
    (number < MOST_NUMBERS).then_some(number as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_is_seen_through_the_moves_of_arguments() {
        let after = |moves: &[u8]| source_of(RAX, &[&[0x90, 0xb8, 0x19, 1, 0, 0], moves].concat());
        assert_eq!(after(&[]), Some(Source::Constant(281)));
        // mov edi, [rsp + 4]; xor r8d, r8d; mov r8d, 5
        assert_eq!(
            after(&[0x8b, 0x7c, 0x24, 4, 0x45, 0x31, 0xc0, 0x41, 0xb8, 5, 0, 0, 0]),
            Some(Source::Constant(281))
        );
        // mov eax, r9d
        assert_eq!(after(&[0x44, 0x89, 0xc8]), None);
        // mov rax, [rsp + 16]
        assert_eq!(after(&[0x48, 0x8b, 0x44, 0x24, 16]), Some(Source::AboveStackPointer(16)));
    }

    #[test]
    fn a_push_moves_a_place_on_the_stack() {
        // mov rsi, [rsp + 24]; push r8; mov r8, rdx
        let code = [0x48, 0x8b, 0x74, 0x24, 24, 0x41, 0x50, 0x49, 0x89, 0xd0];
        assert_eq!(source_of(RSI, &code), Some(Source::AboveStackPointer(32)));
    }
}
