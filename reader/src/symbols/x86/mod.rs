//! Reads x86 machine code, for what no symbol or debug information says.

mod access;
mod flow;

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use object::{Architecture, Object, ObjectSection};

use super::call_frames::CallFrame;
use super::elf::Elf;
use super::handling::Jump;

pub(crate) use access::access_size;
pub(super) use flow::follow_result;

/// One function's instructions.
pub(super) struct Code<'a> {
    addresses: Range<u64>,
    bytes: &'a [u8],
    word_bytes: usize,
}

impl<'a> Code<'a> {
    /// The function that holds `address`. `None` for another processor's binary.
    pub fn around(binary: &'a Elf, address: u64) -> Option<Self> {
        let file = binary.parse()?;
        let word_bytes = match file.architecture() {
            Architecture::X86_64 => 8,
            Architecture::I386 => 4,
            _ => return None,
        };
        let addresses = CallFrame::at(&file, address)?.function();
        let length = addresses.end.checked_sub(addresses.start)?;
        let mut loaded = file.sections().filter(|section| section.address() != 0);
        let bytes = loaded.find_map(|section| section.data_range(addresses.start, length).ok()?)?;
        Some(Self { addresses, bytes, word_bytes })
    }

    fn instruction(&self, address: u64) -> Option<Instruction> {
        let bytes = self.bytes.get(address.checked_sub(self.addresses.start)? as usize..)?;
        let instruction = Decoder::with_ip(8 * self.word_bytes as u32, bytes, address, DecoderOptions::NONE).decode();
        Some(instruction).filter(|instruction| !instruction.is_invalid())
    }

    /// The frame pointer of a function that aligns its stack before it sets one, as `main` does on i386.
    pub fn realigned_frame_pointer(&self, frame_address: u64) -> Option<u64> {
        const LONGEST_PROLOGUE: usize = 12;
        let word = self.word_bytes as u64;
        let (mut address, mut stack_pointer) = (self.addresses.start, frame_address.checked_sub(word)?);
        for _ in 0..LONGEST_PROLOGUE {
            let instruction = self.instruction(address)?;
            let (to, from) = (instruction.op0_register().full_register(), instruction.op1_register().full_register());
            match (instruction.mnemonic(), to) {
                _ if instruction.flow_control() != FlowControl::Next => return None,
                (Mnemonic::Mov, Register::RBP) if from == Register::RSP => return Some(stack_pointer),
                (Mnemonic::Push, _) => stack_pointer = stack_pointer.checked_sub(word)?,
                (Mnemonic::And, Register::RSP) if instruction.op1_kind() != OpKind::Register => {
                    stack_pointer &= instruction.try_immediate(1).ok()?;
                }
                (_, Register::RSP) => return None,
                _ => {}
            }
            address = instruction.next_ip();
        }
        None
    }

    fn follows_call(&self, address: u64) -> bool {
        const CALL_LENGTHS: Range<u64> = 2..10;
        let is_call = |before: Instruction| {
            matches!(before.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
                && before.next_ip() == address
        };
        CALL_LENGTHS.filter_map(|length| self.instruction(address.checked_sub(length)?)).any(is_call)
    }

    /// How the instruction at `address` jumps to an address that it does not hold itself, if it does.
    pub fn computed_jump(&self, address: u64) -> Option<Jump> {
        match self.instruction(address)?.flow_control() {
            FlowControl::IndirectCall | FlowControl::IndirectBranch => Some(Jump::Call),
            FlowControl::Return => Some(Jump::Return),
            _ => None,
        }
    }
}
