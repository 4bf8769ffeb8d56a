//! How many bytes an instruction touches.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, Register};

/// For the instruction that `code` starts with. `None` where that depends on a register, as with a count or a mask.
pub(crate) fn access_size(code: &[u8], word_bytes: u8) -> Option<u64> {
    let bits = Some(8 * u32::from(word_bytes)).filter(|bits| [32, 64].contains(bits))?;
    let instruction = Decoder::new(bits, code, DecoderOptions::NONE).decode();
    let repeats =
        instruction.is_string_instruction() && (instruction.has_rep_prefix() || instruction.has_repne_prefix());
    let is_masked = instruction.op_mask() != Register::None
        || matches!(
            instruction.mnemonic(),
            Mnemonic::Vmaskmovps | Mnemonic::Vmaskmovpd | Mnemonic::Vpmaskmovd | Mnemonic::Vpmaskmovq
        );
    Some(instruction.memory_size().size() as u64).filter(|size| *size != 0 && !repeats && !is_masked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_the_size_where_it_is_fixed() {
        let cases: [(&str, &[u8], Option<u64>); 8] = [
            ("movzx eax, byte [rdi]", &[0x0f, 0xb6, 0x07], Some(1)),
            ("add [rdi], eax", &[0x01, 0x07], Some(4)),
            ("call [rax + 16]", &[0xff, 0x50, 0x10], Some(8)),
            ("vmovdqu ymm0, [rdi]", &[0xc5, 0xfe, 0x6f, 0x07], Some(32)),
            ("vmovups zmm0 {k1}, [rdi]", &[0x62, 0xf1, 0x7c, 0x49, 0x10, 0x07], None),
            ("rep movsb", &[0xf3, 0xa4], None),
            ("half an instruction", &[0x48, 0x8b], None),
            ("nothing", &[], None),
        ];
        for (name, code, size) in cases {
            assert_eq!(access_size(code, 8), size, "{name}");
        }
        assert_eq!((access_size(&[0xff, 0x50, 0x10], 4), access_size(&[0x01, 0x07], 0)), (Some(4), None));
    }
}
