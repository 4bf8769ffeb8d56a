//! Code without unwind tables. The ABI asks for tables, so such code is hand-written and may use rbp for anything.

#![forbid(unsafe_code)]

pub const ARE_USUAL: bool = false;

pub fn distance_of_call(_code: &[u8; super::CALL_BYTES]) -> Option<isize> {
    None
}

pub fn is_set_by(_code: &[u8]) -> bool {
    false
}
