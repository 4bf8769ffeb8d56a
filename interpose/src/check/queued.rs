//! A free of a heap block that a queued CUDA copy has yet to use.

#![forbid(unsafe_code)]

use cutrace_format::StackId;

use super::buffer::describe_block;
use super::{device, findings};
use crate::heap::span::Slot;
use crate::thread::context::Context;

/// Comes before the free. Returns whether that is a finding, after which the freed block is to be excused.
pub fn check_free(context: &mut Context, slot: Slot, free: StackId) -> bool {
    let block = slot.range().start as u64..slot.range().end as u64;
    let finding = device::blocks().overtaken_by_free(block, free, &|| describe_block(slot.snapshot()));
    finding.map(|finding| findings::report(context, finding, 1)).is_some()
}
