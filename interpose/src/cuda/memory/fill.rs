//! Gives a new block the content that a run of `cutrace hunt` wants.

#![forbid(unsafe_code)]

use cutrace_format::trial::MOST_FILLED_BYTES;

use super::block::{Backing, Block};
use crate::cuda::site::caveat;
use crate::cuda::types::{Handle, NOT_SUPPORTED, Status};
use crate::cuda::zones::CheckedStream;
use crate::cuda::{driver, host};

/// `stream` is the one that the program allocates on, which is not being captured.
pub fn for_trial(block: &Block, stream: Handle) {
    let Some((byte, filled)) = host::trial_fill(block.allocated, block.size, block.region()) else { return };
    // Managed memory may be larger than the device.
    let end = if block.backing == Backing::Managed { block.size.min(MOST_FILLED_BYTES) } else { block.size };
    let queue = |stream| -> Result<(), Status> {
        for (bytes, value) in [(0..filled.min(end), byte), (filled..end, 0)] {
            if !bytes.is_empty() {
                driver::set_bytes(block.start() + bytes.start, value, bytes.end - bytes.start, stream)?;
            }
        }
        Ok(())
    };
    let result = match block.backing {
        // The block exists only in its stream's order, and so does every correct use of it.
        Backing::Pool => CheckedStream::of(stream).map_or(Err(NOT_SUPPORTED), |own| own.within(|| queue(stream))),
        // The device does not let the CPU touch managed memory while it works.
        Backing::Managed if !block.layout.has_zones() => Err(NOT_SUPPORTED),
        // Any stream may use the block once the call has returned. cutrace's own waits for none of the program's.
        _ => CheckedStream::private(block.context).map_or(Err(NOT_SUPPORTED), |own| {
            driver::aside(own.context, || queue(own.handle).and_then(|()| driver::synchronize(own.handle)))
        }),
    };
    if result.is_err() {
        caveat("Some CUDA blocks could not be filled, so their unset bytes went unchecked.");
    }
}
