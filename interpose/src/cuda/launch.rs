//! Launches of kernels and graphs.
//!
//! A launch's blocks are checked when its stream is next used, or waited for. That check and the one
//! before the next launch are a single tiny kernel, which also keeps out of the way of work that a
//! program queues on several streams at once.

use std::slice;

use cutrace_format::StackId;
use cutrace_format::event::CudaAction;

use super::driver;
use super::kernels::{self, Kernel};
use super::memory::block::Block;
use super::memory::table::Table;
use super::site::Site;
use super::state;
use super::types::{EXTRA_BUFFER_POINTER, EXTRA_BUFFER_SIZE, Handle, SUCCESS, Status};
use super::zones::history::{Argument, Issued};
use super::zones::plan::Request;
use super::zones::streak::Likeness;
use super::zones::{Place, service};
use crate::sys::table::mix;

/// A launch's arguments as the program passed them: one pointer for each, or a list that names a packed buffer.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Pointers(*const u64);

impl Pointers {
    pub const NONE: Self = Self(std::ptr::null());

    fn at(self, index: usize) -> u64 {
        // SAFETY: the callers stay within what the driver is about to read as well.
        unsafe { self.0.add(index).read_unaligned() }
    }

    fn packed_buffer(&self) -> Option<&[u8]> {
        let pairs = (0..).step_by(2).take_while(|index| !self.0.is_null() && self.at(*index) != 0);
        let value = |key| pairs.clone().find(|index| self.at(*index) == key).map(|index| self.at(index + 1));
        let (start, size) = (value(EXTRA_BUFFER_POINTER)?, value(EXTRA_BUFFER_SIZE).filter(|size| *size != 0)?);
        bytes_at(start, Self(size as *const u64).at(0) as usize)
    }
}

fn bytes_at<'a>(address: u64, length: usize) -> Option<&'a [u8]> {
    // SAFETY: these are the bytes of a launch's arguments, which the driver is about to read.
    (address != 0).then(|| unsafe { slice::from_raw_parts(address as *const u8, length) })
}

pub struct Launch {
    pub function: Handle,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub each: Pointers,
    pub packed: Pointers,
}

impl Launch {
    /// Every word of the arguments that points into a block, so pointers inside structures count too.
    fn arguments(&self, kernel: &Kernel, table: &Table) -> Option<Vec<Argument>> {
        let packed = self.packed.packed_buffer();
        let (mut found, mut last) = (Vec::with_capacity(8), None::<&Block>);
        for (index, (offset, size)) in kernel.parameters.as_ref()?.iter().copied().enumerate() {
            let bytes = match packed {
                Some(buffer) => buffer.get(offset..offset + size)?,
                None if self.each.0.is_null() => return None,
                None => bytes_at(self.each.at(index), size)?,
            };
            let words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            found.extend(words.filter_map(|address| {
                // Neighbouring pointers often share a block.
                let block =
                    last.filter(|block| block.bounds().room(address) > 0).or_else(|| table.aimed_at(address, 1))?;
                last = Some(block);
                Some(Argument { index: index as u32, address, block: block.key(), host_visible: block.host_visible() })
            }));
        }
        Some(found)
    }

    /// The CPU may damage a block between two launches, so each launch with such a block stands alone.
    fn likeness(&self, lane: usize, stack: StackId, kernel: &Kernel, arguments: &[Argument]) -> Option<Likeness> {
        let add = |sum: u64, each: &Argument| {
            (!each.host_visible).then(|| sum.wrapping_add(mix(each.block.base, each.block.generation)))
        };
        let blocks = arguments.iter().try_fold(0, add)?;
        Some(Likeness { lane, stack, kernel: kernel.id, grid: self.grid, block: self.block, blocks })
    }
}

/// Runs a launch; `launch` is `None` for a graph.
pub fn run(site: Site, launch: Option<Launch>, real: impl FnOnce() -> Status) -> Status {
    if !driver::executes(site.stream) {
        return real();
    }
    let place = Place::prepare(site.stream);
    let kernel = launch.as_ref().and_then(|launch| kernels::describe(launch.function));
    let mut arguments = None;
    let batch = state::with(|state| {
        let (known, place) = (launch.as_ref().zip(kernel.as_deref()), place?);
        arguments = known.and_then(|(launch, kernel)| launch.arguments(kernel, &state.table));
        let likeness =
            known.and_then(|(launch, kernel)| launch.likeness(place.lane, site.stack, kernel, arguments.as_ref()?));
        state.context(place.context)?.join_batch(place.lane, likeness)
    });
    let after = batch.or_else(|| service::run(place?, Request::launch(arguments.as_deref())));
    let status = real();
    let (grid, block) = launch.as_ref().map_or(([0; 3], [0; 3]), |launch| (launch.grid, launch.block));
    let action = match launch {
        Some(_) => CudaAction::Launch { kernel: kernel.as_ref().map_or(0, |kernel| kernel.id), grid, block },
        None => CudaAction::LaunchGraph,
    };
    state::with(|state| {
        state.launches += 1;
        let (number, clock, place, after) = (state.launches, state.tick(), place?, after?);
        // A launch that is told to block reports its own fault.
        let ran = status == SUCCESS || super::fault::is_fault(status);
        let issued =
            Issued { number, clock, lane: place.lane, after, kernel, grid, block, stack: site.stack, arguments };
        state.context(place.context).filter(|_| ran).map(|context| context.launched(issued))
    });
    site.log(place.map_or(0, |place| place.device), status, action);
    status
}
