//! Device memory that has no zones: virtual memory mappings, and other processes' blocks.

#![forbid(unsafe_code)]

use std::ops::Range;

use cutrace_format::StackId;
use cutrace_format::event::CudaAction;
use cutrace_format::finding::{Object, Region};

use crate::cuda::host::frames;
use crate::cuda::site::Site;
use crate::cuda::state::{self, State};
use crate::cuda::types::{Out, SUCCESS, Status};
use crate::cuda::{driver, frameworks};

#[derive(Debug, Clone, Copy)]
pub struct MappedRange {
    pub size: u64,
    pub stack: StackId,
    pub device: u16,
}

fn device() -> u16 {
    driver::current_device().unwrap_or(0) as u16
}

pub fn mapped(site: Site, address: u64, size: u64, status: Status) -> Status {
    if status == SUCCESS {
        let device = device();
        frameworks::notice_segment(address..address.saturating_add(size), site.stack);
        state::with(|state| state.mappings.insert(address, MappedRange { size, stack: site.stack, device }));
        site.log(device, status, CudaAction::Map { address, size });
    }
    status
}

/// One call may cover several mappings.
pub fn unmapped(site: Site, address: u64, size: u64, status: Status) -> Status {
    if status == SUCCESS {
        state::with(|state| {
            Some(state.mappings.extract_if(address..address.saturating_add(size), |_, _| true).count())
        });
        site.log(device(), status, CudaAction::Unmap { address, size });
    }
    status
}

pub fn opened(site: Site, out: Out, status: Status) -> Status {
    match out.filter(|_| status == SUCCESS).map(|out| driver::address_range(out.get())) {
        Some(Ok((address, size))) => mapped(site, address, size, status),
        _ => status,
    }
}

/// A block that was opened several times stays until it is closed as often.
pub fn closed(site: Site, address: u64, status: Status) -> Status {
    match state::with(|state| state.mappings.get(&address).copied()) {
        Some(mapping) if driver::address_range(address).is_err() => unmapped(site, address, mapping.size, status),
        _ => status,
    }
}

/// The mapping that holds `address`, and where it was made.
pub fn mapping_at(state: &State, address: u64) -> Option<(Range<u64>, StackId)> {
    let (start, mapping) = state.mappings.range(..=address).next_back()?;
    (address - start < mapping.size).then(|| (*start..start + mapping.size, mapping.stack))
}

pub fn contains(state: &State, address: u64) -> bool {
    mapping_at(state, address).is_some()
}

/// The buffer that `address` lies in. Mappings that touch each other form one.
pub fn buffer_at(state: &State, address: u64) -> Option<Object> {
    let (start, first) = state.mappings.range(..=address).next_back().filter(|_| contains(state, address))?;
    let (mut start, mut end) = (*start, start + first.size);
    for (below, mapping) in state.mappings.range(..start).rev() {
        if below + mapping.size != start {
            break;
        }
        start = *below;
    }
    while let Some(above) = state.mappings.get(&end) {
        end += above.size;
    }
    Some(Object {
        region: Region::Device,
        start,
        size: end - start,
        allocated: frames(first.stack),
        ..Object::default()
    })
}
