//! Source lines with inlined frames: from PTX's directives, or from a cubin's tables.

mod cubin;
mod directives;
mod program;

use std::sync::Arc;

pub use cubin::{frames_at_address, function_at_address};

use crate::ptx::Unit;

/// No chain of inlined calls is followed further.
const MOST_FRAMES: usize = 128;

/// A place in a kernel's source. Lists of them have the innermost first.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Frame {
    /// Mangled, or empty if unknown.
    pub function: String,
    /// Empty without line information.
    pub file: String,
    /// Zero without line information.
    pub line: u32,
    /// Zero if unknown.
    pub column: u32,
    /// Whether this code was inlined into the next frame.
    pub is_inlined: bool,
}

/// The cubin that a unit's text was taken from.
pub struct CubinText {
    pub cubin: Arc<[u8]>,
    pub section: String,
}

/// The frames of the instruction at an offset in the unit's text. The last names the function that holds it.
pub fn frames_at_position(unit: &Unit, position: usize) -> Vec<Frame> {
    let Some((function, item)) = unit.item_at(position) else { return Vec::new() };
    let frames = match &unit.cubin {
        Some(source) => cubin::frames_of_text(source, &unit.text, position),
        None => directives::frames(unit, item.span.start..position),
    };
    ending_in(function, frames.unwrap_or_default())
}

fn ending_in(function: &str, mut frames: Vec<Frame>) -> Vec<Frame> {
    let last = frames.pop().unwrap_or_default();
    frames.push(Frame { function: function.to_owned(), is_inlined: false, ..last });
    frames
}
