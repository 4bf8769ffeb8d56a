//! Which findings are the same one.

#![forbid(unsafe_code)]

use cutrace_format::extension::{Extension, is_interpreted};
use cutrace_format::finding::{Detail, Finding, Object, Region};
use cutrace_format::record::Frame;

use crate::sys::table::mix;

/// The frames that say where a call is. A library's wrapper, such as a string class, may take the first.
const SITE_FRAMES: usize = 2;
/// The same below an allocator's wrappers, or CUDA's runtime, which put several frames of their own under a call.
const WRAPPED_SITE_FRAMES: usize = 8;

#[derive(Clone, Copy)]
pub struct Keys {
    /// Differs if any frame does.
    pub by_stack: u64,
    /// Goes by the innermost frames only.
    pub by_site: u64,
}

impl Keys {
    pub fn of(finding: &Finding, extensions: &[Extension]) -> Self {
        let is_cuda_call = finding.call.as_ref().is_some_and(|call| call.starts_with("cu"));
        let is_cuda_block = finding.object.as_ref().is_some_and(|object| object.region >= Region::Device);
        let call_frames = if is_cuda_call || is_cuda_block { WRAPPED_SITE_FRAMES } else { SITE_FRAMES };
        let nature = extensions.iter().fold(nature_of(finding), with_extension);
        let allocated = finding.object.as_ref().map_or(&[][..], |object| &object.allocated);
        let key = |call_frames, allocation_frames| {
            with_frames(with_frames(nature, &finding.stack, call_frames), allocated, allocation_frames)
        };
        Self { by_stack: key(usize::MAX, usize::MAX), by_site: !key(call_frames, WRAPPED_SITE_FRAMES) }
    }
}

/// Differs for objects that make different findings.
pub fn of_object(object: &Object) -> u64 {
    let named = with_text(object.region as u64, object.name.as_deref().unwrap_or_default());
    with_frames(named, &object.allocated, usize::MAX)
}

fn with_text(hash: u64, text: &[u8]) -> u64 {
    text.iter().fold(hash, |hash, byte| mix(hash, u64::from(*byte)))
}

fn with_frames(hash: u64, frames: &[Frame], most: usize) -> u64 {
    // A script's own line is a part of its site, however many native frames it has called.
    let python_line = frames.iter().skip(most).find(|frame| is_interpreted(**frame));
    let add = |hash, frame: &Frame| mix(hash, u64::from(frame.module) << 48 ^ frame.address);
    frames.iter().take(most).chain(python_line).fold(mix(hash, 0), add)
}

/// All that tells findings apart, but for their stacks.
fn nature_of(finding: &Finding) -> u64 {
    let access = finding.access.map_or(0, |access| 1 + access as u64);
    let mut hash = with_text(mix(finding.kind as u64, access), finding.call.as_deref().unwrap_or_default().as_bytes());
    if let Some(object) = &finding.object {
        hash = with_text(mix(hash, object.region as u64), object.name.as_deref().unwrap_or_default());
    }
    for detail in &finding.details {
        if let Detail::Launch(launch) = detail {
            hash = with_text(hash, &launch.kernel);
        }
    }
    hash
}

fn with_extension(hash: u64, extension: &Extension) -> u64 {
    match extension {
        Extension::Kind(name) | Extension::Region(name) => with_text(hash, name.as_bytes()),
        Extension::InKernel { lines, .. } => {
            lines.iter().fold(hash, |hash, line| with_text(mix(hash, line.line.into()), &line.file))
        }
        _ => hash,
    }
}
