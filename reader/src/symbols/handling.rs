//! What a frame's machine code does: with the block that a call gave it, and where it faulted.

use std::ops::Range;
use std::sync::Arc;

use cutrace_format::record::Frame;
use serde::{Deserialize, Serialize};

use super::Symbolizer;
use super::image::Image;
use super::x86::{Code, follow_result};
use crate::trace::Trace;

/// What a function does with the result of one of its calls.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Handling {
    /// Whether it looks at the result at all.
    pub reads: bool,
    pub fate: Fate,
    pub writes: Vec<BlockWrite>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Fate {
    /// It is where a result would be when the function returns, which may be chance.
    Returned,
    /// The function leaves it in its caller's memory, or returns at once from a call that did so.
    Stored,
    Kept,
}

/// An instruction that writes through the result.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct BlockWrite {
    /// `None` where they depend on an index.
    pub bytes: Option<Range<i64>>,
    /// How many inlined functions hold both the call and this write.
    pub inlining: usize,
}

/// An instruction that takes the next one's address from a register or from memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Jump {
    Call,
    Return,
}

impl Image {
    fn read_handling(&self, return_address: u64) -> Option<Handling> {
        let flow = follow_result(&Code::around(self.binary()?, return_address.checked_sub(1)?)?, return_address);
        let fate = if flow.stores {
            Fate::Stored
        } else if flow.returns {
            Fate::Returned
        } else if flow.ends_at_once && !flow.reads {
            Fate::Stored
        } else {
            Fate::Kept
        };
        let at_call = self.locate(return_address);
        let write = |(address, bytes): (u64, _)| {
            let at_write = self.locate(address + 1);
            let inwards = at_call.iter().rev().zip(at_write.iter().rev()).skip(1);
            BlockWrite { bytes, inlining: inwards.take_while(|(one, other)| one.function == other.function).count() }
        };
        Some(Handling { reads: flow.reads, fate, writes: flow.writes.into_iter().map(write).collect() })
    }

    fn read_jump(&self, frame_address: u64) -> Option<Jump> {
        let instruction = frame_address.checked_sub(1)?;
        Code::around(self.binary()?, instruction)?.computed_jump(instruction)
    }
}

impl Symbolizer {
    /// What a frame does with the result of the call that it waits for. `None` without its code.
    pub(crate) fn handling(&self, trace: &Trace, frame: Frame) -> Option<Arc<Handling>> {
        let image = self.image_of(trace, frame)?;
        let mut known = image.handlings.lock();
        known.entry(frame.address).or_insert_with(|| image.read_handling(frame.address).map(Arc::new)).clone()
    }

    /// The jump at which a signal interrupted a frame, if it is one.
    pub(crate) fn interrupted_jump(&self, trace: &Trace, frame: Frame) -> Option<Jump> {
        let image = self.image_of(trace, frame)?;
        let mut known = image.jumps.lock();
        *known.entry(frame.address).or_insert_with(|| image.read_jump(frame.address))
    }
}
