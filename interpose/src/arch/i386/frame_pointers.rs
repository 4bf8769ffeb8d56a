//! Code without unwind tables, which was C's default here before gcc 4.6. It usually keeps a frame pointer.

#![forbid(unsafe_code)]

pub const ARE_USUAL: bool = true;

/// Where the call that `code` ends with goes, from its return address, if it is a direct one.
pub fn distance_of_call(code: &[u8; super::CALL_BYTES]) -> Option<isize> {
    let [.., 0xe8, a, b, c, d] = *code else { return None };
    Some(isize::from_le_bytes([a, b, c, d]))
}

/// Whether a function that starts with `code` sets one.
pub fn is_set_by(code: &[u8]) -> bool {
    // push ebp; mov ebp, esp, in either encoding
    matches!(code, [0x55, 0x89, 0xe5, ..] | [0x55, 0x8b, 0xec, ..])
}
