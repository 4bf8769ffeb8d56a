//! CUDA copies by where they go.

use cutrace_format::event::Side;
use cutrace_format::finding::Region;
use serde::Serialize;

/// The kinds of memory at a copy's two ends: `pageable`, `pinned`, `device` or `managed`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Route {
    /// Such as `host to device`. Managed memory and CUDA arrays count as the device's.
    pub direction: &'static str,
    /// The source.
    pub from: &'static str,
    /// The destination.
    pub to: &'static str,
}

impl Route {
    pub(crate) fn new(from: Option<Side>, to: Option<Side>) -> Self {
        let [from, to] = [from, to].map(|side| side.map_or(Some(Region::Device), |side| side.region));
        let direction = match [from, to].map(|region| matches!(region, Some(Region::Device | Region::Managed))) {
            [false, false] => "host to host",
            [false, true] => "host to device",
            [true, false] => "device to host",
            [true, true] => "device to device",
        };
        let [from, to] = [from, to].map(|region| region.map_or("pageable", Region::name));
        Self { direction, from, to }
    }
}
