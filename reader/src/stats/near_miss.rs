//! Unbounded string calls that came close to their block's end.

use serde::Serialize;

/// The calls that write as much as their input asks for, whatever room there is.
const UNBOUNDED: [&str; 24] = [
    "strcpy", "stpcpy", "strcat", "wcscpy", "wcpcpy", "wcscat", "sprintf", "vsprintf", "gets", "getwd", "scanf",
    "sscanf", "fscanf", "vscanf", "vsscanf", "vfscanf", "wscanf", "swscanf", "fwscanf", "vwscanf", "vswscanf",
    "vfwscanf", "realpath", "ctime_r",
];

pub(super) fn is_unbounded(call: &str) -> bool {
    UNBOUNDED.contains(&call)
}

/// How close one call site came to the end of a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Margin {
    /// The fewest bytes that a call left unused.
    pub spare: u64,
    /// The bytes that this call wrote.
    pub size: u64,
    /// The size of its block.
    pub block_size: u64,
    /// How many of the site's calls wrote into a block and fitted.
    pub calls: u64,
    /// The blocks' sizes varied while the spare bytes did not, so the program measures first.
    pub sized_to_fit: bool,
    #[serde(skip)]
    most_spare: u64,
}

impl Margin {
    pub(super) fn new(spare: u64, size: u64, block_size: u64) -> Self {
        Self { spare, size, block_size, calls: 1, sized_to_fit: false, most_spare: spare }
    }

    pub(super) fn add(&mut self, other: Self) {
        let varies = self.sized_to_fit || other.sized_to_fit || self.block_size != other.block_size;
        let (calls, most_spare) = (self.calls + other.calls, self.most_spare.max(other.most_spare));
        let closest = if other.spare < self.spare { other } else { *self };
        *self = Self { calls, most_spare, sized_to_fit: varies && closest.spare == most_spare, ..closest };
    }
}
