//! Says why the driver refused a transfer, if that was for a memory error. An error alone may be a probe.

use cutrace_format::finding::{Detail, Finding, Kind, Object, Outcome, Region};
use cutrace_format::fit::Bounds;

use super::CheckedTransfer;
use super::shape::Stated;
use super::target::Target;
use crate::cuda::host::report;
use crate::cuda::memory::block::Block;
use crate::cuda::memory::mappings;
use crate::cuda::site::Site;
use crate::cuda::types::{MEMORY_DEVICE, POINTER_MEMORY_TYPE};
use crate::cuda::{driver, state};
use crate::sys::memory::is_readable;

pub(super) fn explain(site: Site, checked: &CheckedTransfer) {
    let mut findings = Vec::new();
    for target in checked.targets().filter(|target| target.device.is_none()) {
        let Some((object, freed)) = meant_object(site, target) else { continue };
        let bounds = Bounds { start: object.start, size: object.size, freed };
        let kind = bounds.judge(target.operand.address, target.extent);
        findings.extend(kind.map(|kind| target.finding(site, kind, object, Outcome::Refused)));
    }
    if findings.is_empty() {
        findings.extend(wrong_direction(site, checked));
    }
    findings.into_iter().for_each(report);
}

/// What a side that is in no block was meant for, and whether that is freed.
fn meant_object(site: Site, target: &Target) -> Option<(Object, bool)> {
    let address = target.operand.address;
    if let Some(live) = state::with(|state| mappings::buffer_at(state, address)).or_else(|| drivers_object(address)) {
        return Some((live, false));
    }
    let is_nowhere = target.operand.stated != Stated::Host && !is_readable(address as usize);
    state::with(|state| {
        if let Some(gone) = state.table.released_at(address).filter(|block| !block.host_visible()) {
            return Some((gone.object(), true));
        }
        // A loop that has walked out of its block says which one that was.
        let last = state.last_copied.get(target.key(site)).and_then(|key| state.table.get(*key));
        let last = last.filter(|block| block.freed.is_none() && block.miss(address).is_some());
        let missed = last.or_else(|| state.table.missed_by(address)).filter(|_| is_nowhere)?;
        Some((missed.object(), false))
    })
}

fn drivers_object(address: u64) -> Option<Object> {
    let (start, size) = driver::address_range(address).ok()?;
    let is_device = driver::pointer_attribute(POINTER_MEMORY_TYPE, address) == Ok(MEMORY_DEVICE.into());
    let region = if is_device { Region::Device } else { Region::Pinned };
    Some(Object { region, start, size, ..Object::default() })
}

/// Whether the driver knows nothing of the memory.
fn is_pageable(target: &Target) -> bool {
    target.region.is_none() && driver::address_range(target.operand.address).is_err()
}

fn direction(from_host: bool, to_host: bool) -> String {
    let word = |is_host| if is_host { "host" } else { "device" };
    format!("{} to {}", word(from_host), word(to_host))
}

fn wrong_direction(site: Site, checked: &CheckedTransfer) -> Option<Finding> {
    let (from, to) = (checked.from.as_ref()?, checked.to.as_ref()?);
    // A null or wild pointer is no host memory either, and no direction would have helped.
    let is_misplaced = |target: &Target| {
        target.operand.stated == Stated::Device && is_pageable(target) && is_readable(target.operand.address as usize)
    };
    if !is_misplaced(from) && !is_misplaced(to) {
        return None;
    }
    let is_on_host = |target: &Target| is_pageable(target) || target.region == Some(Region::Pinned);
    let stated = direction(from.operand.stated == Stated::Host, to.operand.stated == Stated::Host);
    let actual = direction(is_on_host(from), is_on_host(to));
    let object = state::with(|state| {
        [to, from].into_iter().find_map(|target| state.table.holding(target.operand.address)).map(Block::object)
    });
    Some(Finding {
        size: Some(checked.transfer.shape.bytes()),
        object,
        details: vec![Detail::Direction { stated, actual }],
        ..site.finding(Kind::WrongDirection, Outcome::Refused)
    })
}
