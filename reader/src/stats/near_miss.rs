//! Unbounded string calls that came close to their buffer's end.

use cutrace_format::finding::{Access, Region};
use cutrace_format::record::Frame;
use serde::Serialize;

use crate::symbols::Symbolizer;
use crate::trace::Trace;

/// The calls that write as much as their input asks for, whatever room there is.
const UNBOUNDED: [&str; 24] = [
    "strcpy", "stpcpy", "strcat", "wcscpy", "wcpcpy", "wcscat", "sprintf", "vsprintf", "gets", "getwd", "scanf",
    "sscanf", "fscanf", "vscanf", "vsscanf", "vfscanf", "wscanf", "swscanf", "fwscanf", "vwscanf", "vswscanf",
    "vfwscanf", "realpath", "ctime_r",
];

pub(super) fn is_unbounded(call: &str) -> bool {
    UNBOUNDED.contains(&call)
}

/// How close one call site came to the end of a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Margin {
    /// `heap`, `stack`, `pinned` or `managed`.
    pub region: &'static str,
    /// The fewest bytes that a call left unused.
    pub spare: u64,
    /// The bytes that this call wrote.
    pub size: u64,
    /// The size of its block or variable.
    pub block_size: u64,
    /// The blocks' sizes varied while the spare bytes did not, so the program measures first.
    pub sized_to_fit: bool,
    #[serde(skip)]
    most_spare: u64,
}

impl Margin {
    pub(super) fn new(region: Region, spare: u64, size: u64, block_size: u64) -> Self {
        Self { region: region.name(), spare, size, block_size, sized_to_fit: false, most_spare: spare }
    }

    /// Where in its buffer the call began to write.
    pub fn offset(&self) -> u64 {
        self.block_size.saturating_sub(self.size).saturating_sub(self.spare)
    }

    pub(super) fn add(&mut self, other: Self) {
        let varies = self.sized_to_fit || other.sized_to_fit || self.block_size != other.block_size;
        let most_spare = self.most_spare.max(other.most_spare);
        let closest = if other.spare < self.spare { other } else { *self };
        *self = Self { most_spare, sized_to_fit: varies && closest.spare == most_spare, ..closest };
    }
}

/// The margins of writes into local variables, whose sizes only debug information has, with their calls
/// and sites. A site may be there more than once.
pub(super) fn on_the_stack<'a>(trace: &'a Trace, symbols: &Symbolizer) -> Vec<(Margin, &'a str, Vec<Frame>)> {
    let writes = trace.records().extents.iter().filter(|extent| extent.access == Access::Write);
    let margins = writes.filter(|extent| is_unbounded(trace.call_name(extent.call))).filter_map(|extent| {
        let (size, offset) = symbols.local_of(trace, extent)?;
        let spare = size.checked_sub(offset)?.checked_sub(extent.size)?;
        let margin = Margin::new(Region::Stack, spare, extent.size, size);
        Some((margin, trace.call_name(extent.call), trace.frames(extent.stack).take(1).collect()))
    });
    margins.collect()
}
