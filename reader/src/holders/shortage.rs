//! A request for memory that failed, and who held the memory at that moment.

use cutrace_format::extension::{self, Extension};
use cutrace_format::finding::Region;
use cutrace_format::inventory::Total;
use serde::Serialize;

use super::{Holder, by_any_line, native_lines, python_lines};
use crate::json::as_frames;
use crate::names::seconds;
use crate::symbols::{Location, Symbolizer};
use crate::text::{grouped, size};
use crate::trace::Trace;

/// A process has run out of one kind of memory.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Shortage {
    /// `heap`, `device`, `pinned` or `managed`.
    pub region: &'static str,
    /// Which device, for a device's memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<u16>,
    /// The bytes that were asked for.
    pub size: u64,
    /// When, since the process's start.
    pub micros: u64,
    /// How many requests had failed by then, with this one.
    pub failures: u64,
    /// The request's, innermost first.
    #[serde(serialize_with = "as_frames")]
    pub stack: Vec<Location>,
    /// What the process held of that memory.
    pub held_bytes: u64,
    /// What PyTorch's pool held besides, in pieces that did not suit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_bytes: Option<u64>,
    /// The largest first.
    pub holders: Vec<Holder>,
    #[serde(skip)]
    requester: Holder,
}

impl Shortage {
    /// The last failure of a request to CUDA or to PyTorch's pool.
    pub(crate) fn last_recorded(trace: &Trace) -> Option<&extension::Shortage> {
        let recorded = trace.records().extensions.iter().filter_map(|extension| match extension {
            Extension::Shortage(shortage) => Some(&**shortage),
            _ => None,
        });
        recorded.max_by_key(|shortage| shortage.number)
    }

    pub(crate) fn new(recorded: &extension::Shortage, trace: &Trace, symbols: &Symbolizer, top: usize) -> Self {
        let mut lines = python_lines(trace, symbols, recorded.region, recorded.stack);
        if lines.is_empty() && !trace.has_python() {
            lines = native_lines(trace, symbols, recorded.stack);
        }
        Self {
            region: recorded.region.name(),
            device: Some(recorded.device).filter(|_| recorded.region == Region::Device),
            size: recorded.size,
            micros: recorded.micros,
            failures: recorded.number,
            stack: symbols.stack(trace, trace.frames(recorded.stack)),
            held_bytes: recorded.held,
            cached_bytes: recorded.cached,
            holders: by_any_line(trace, symbols, &recorded.holders, top),
            requester: Holder::new(&Total::default(), lines, symbols),
        }
    }

    /// `a request for 2.00 GiB on device 0 failed at 12.5 s`.
    pub(crate) fn headline(&self) -> String {
        let memory = self.device.map_or(format!("of {} memory", self.region), |device| format!("on device {device}"));
        let earlier = match self.failures {
            0 | 1 => String::new(),
            failures => format!(", after {} that failed before", grouped(failures - 1)),
        };
        format!("a request for {} {memory} failed at {}{earlier}", size(self.size), seconds(self.micros))
    }

    /// What follows the headline. The lines are safe for a terminal.
    pub(crate) fn rows(&self) -> Vec<String> {
        let mut rows = self.requester.rows_after("asked for at", "");
        let cached = self.cached_bytes.filter(|bytes| *bytes > 0);
        let cached = cached.map_or(String::new(), |bytes| format!("; PyTorch's pool had {} more, unused", size(bytes)));
        rows.push(format!("  the process held {} at that moment{cached}", size(self.held_bytes)));
        rows.extend(self.holders.iter().flat_map(|holder| holder.rows(self.held_bytes)));
        if self.cached_bytes > Some(self.size.max(self.held_bytes / NOTABLE_CACHE_SHARE)) {
            rows.push(format!("  help:  {FRAGMENTED}"));
        }
        rows
    }
}

/// With a cache below one part in this many of what is held, the pool is not to blame.
const NOTABLE_CACHE_SHARE: u64 = 10;
const FRAGMENTED: &str = "the pool had enough, but not in one piece for this stream; \
    PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True may help";
