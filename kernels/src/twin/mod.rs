//! Writes a twin. Each function that the kernel reaches goes through these steps:
//!
//! ```text
//! sink     products move next to their sums
//! trace    what each register's value came from        (origin)
//! access   what each instruction touches
//! bounds   what that must stay within
//! plan     where checks stand, and which are merged     (seams, values, strides)
//! body     the text                                     (print, checkpoint, checks, slow_path, judge)
//! ```

mod access;
mod body;
mod bounds;
mod checkpoint;
mod checks;
mod judge;
mod module;
mod origin;
mod output;
mod plan;
mod print;
mod reach;
mod seams;
mod sink;
mod slow_path;
mod strides;
mod trace;
mod values;
mod variables;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use module::write;

use crate::dump::Fault;
use crate::lines::{Frame, frames_at_position};
use crate::protocol::{ArgumentWord, Launch, Layout, Table};
use crate::ptx::Unit;

const MOST_CALLERS: usize = 32;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Options {
    /// Skips a stray access after reporting it, and a load then gives zero. Such a twin is slower.
    /// That includes [`Landing::Unlisted`](crate::Landing), so tell the user of each of those, even in valid memory.
    pub clamp: bool,
    /// The original's `CU_FUNC_ATTRIBUTE_NUM_REGS`. With it, a twin fits as many threads on a multiprocessor as the
    /// original, and so can be launched whenever that can.
    pub registers: Option<u32>,
}

/// An access that is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// True for stores, atomics and reductions.
    pub writes: bool,
    position: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Region {
    Shared,
    /// The compiler puts all the arrays of a function's frame into one object.
    Local,
    /// A `__device__`, `__constant__` or `__managed__` variable.
    Variable,
}

/// Memory that the kernel declares.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Object {
    pub region: Region,
    /// Mangled. Empty for shared memory as a whole; the function's name for a local frame.
    pub name: String,
    /// Whether the launch gave its size.
    pub is_dynamic: bool,
}

/// Counts of the accesses in a twin's text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// All of them: the sum of the next three.
    pub accesses: usize,
    /// Those whose address was followed to its origin.
    pub traced: usize,
    /// Those that are checked against whatever they land in.
    pub looked_up: usize,
    /// Textures, tensor copies, other blocks' shared memory, and local memory of unknown origin.
    pub unchecked: usize,
    /// How many comparisons with bounds remain after merging.
    pub checks: usize,
}

pub struct Twin {
    text: String,
    unit: Arc<Unit>,
    layout: Layout,
    parameter_sizes: Vec<usize>,
    sites: Vec<Site>,
    objects: Vec<Object>,
    statistics: Statistics,
    loads_wide_integers: bool,
    /// What each line of the twin's own line information stands for, as an offset in the unit's text.
    positions: Vec<usize>,
    /// For each function with just one call, where that is.
    only_calls: BTreeMap<String, usize>,
}

impl Twin {
    /// Gives up the PTX, which has no zero byte in it or after it.
    pub fn take_text(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    /// 90 for `sm_90`. Run the twin only if this equals the original's `CU_FUNC_ATTRIBUTE_PTX_VERSION`.
    pub fn architecture(&self) -> u32 {
        self.unit.architecture()
    }

    /// The bytes of each of the original's parameters.
    pub fn parameter_sizes(&self) -> &[usize] {
        &self.parameter_sizes
    }

    /// The argument that follows the original's, aligned to 8 bytes.
    /// An argument that points into one of `pieces`, such as a pool's tensors, has that as its bounds.
    /// `word` reads eight bytes of an argument, given its position and an offset within it.
    pub fn extra_argument(
        &self,
        launch: Launch,
        table: &Table,
        pieces: &[Range<u64>],
        word: impl Fn(usize, usize) -> Option<u64>,
    ) -> Vec<u64> {
        self.layout.encode(launch, table, pieces, &|ArgumentWord { parameter, offset }| {
            word(parameter as usize, offset as usize)
        })
    }

    /// Whether it reads 64-bit integers from memory, which may be the distances between blocks.
    pub fn loads_wide_integers(&self) -> bool {
        self.loads_wide_integers
    }

    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    pub fn statistics(&self) -> Statistics {
        self.statistics
    }

    /// Where a site is, worked out anew for each call. A function that was not inlined is followed by its
    /// caller if it has only one. Without line information the frames name only functions.
    pub fn frames(&self, site: usize) -> Vec<Frame> {
        self.sites.get(site).map(|site| self.frames_at(site.position)).unwrap_or_default()
    }

    /// Where a fault in this twin is, or `None` if it was not in a twin.
    /// The twin must have been loaded with `CU_JIT_GENERATE_LINE_INFO`.
    pub fn frames_of_fault(&self, fault: &Fault) -> Option<Vec<Frame>> {
        let frame = fault.frames.iter().find(|frame| frame.file.ends_with(module::FILE))?;
        Some(self.frames_at(*self.positions.get((frame.line as usize).checked_sub(1)?)?))
    }

    fn frames_at(&self, position: usize) -> Vec<Frame> {
        let mut frames = frames_at_position(&self.unit, position);
        for _ in 0..MOST_CALLERS {
            let Some(call) = frames.last().and_then(|outermost| self.only_calls.get(&outermost.function)) else {
                break;
            };
            frames.extend(frames_at_position(&self.unit, *call));
        }
        frames
    }
}
