//! Here a debugger is not shown the caller's frame, so a stop happens inside the hook.

use crate::arch::Stage;

pub fn exit_to<S: Stage>() -> Option<usize> {
    None
}

pub fn linked_call(_return_address: usize, _read: impl Fn(usize, usize) -> Vec<u8>) -> Option<(usize, usize)> {
    None
}
