//! Launches of kernels and graphs.
//!
//! A launch's blocks are checked when its stream is next used, or waited for. That check and the one
//! before the next launch are a single tiny kernel, which also keeps out of the way of work that a
//! program queues on several streams at once.

#![forbid(unsafe_code)]

use cutrace_format::StackId;
use cutrace_format::event::CudaAction;

use super::arguments::Arguments;
use super::kernels::{self, Kernel};
use super::memory::block::Block;
use super::memory::table::BlockTable;
use super::site::{Site, caveat, is_default_stream};
use super::state::{self, State};
use super::twins::launch::{KernelLaunch, Relaunch};
use super::types::{Handle, SUCCESS, Status};
use super::zones::batch::Likeness;
use super::zones::history::{Argument, IssuedLaunch};
use super::zones::plan::ServiceRequest;
use super::zones::{CheckedStream, guests, service};
use super::{driver, dump, pending, twins};
use crate::sys::table::mix;

pub struct Launch<'call> {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub arguments: Arguments<'call>,
    /// `None` for a call that cannot be given other arguments.
    pub relaunch: Option<Relaunch<'call>>,
}

impl Launch<'_> {
    /// Every word of the arguments that points into a block, so pointers inside structures count too.
    fn blocks_given(&self, kernel: &Kernel, table: &BlockTable) -> Option<Vec<Argument>> {
        let (mut found, mut last) = (Vec::with_capacity(8), None::<&Block>);
        for index in 0..kernel.parameters()?.len() {
            for word in self.arguments.parameter(kernel, index)?.as_chunks().0 {
                let address = u64::from_ne_bytes(*word);
                // Neighbouring pointers often share a block.
                let neighbour = last.filter(|block| block.bounds().room(address) > 0);
                let Some(block) = neighbour.or_else(|| table.aimed_at(address, 1)) else { continue };
                found.push(Argument {
                    index: index as u32,
                    address,
                    block: block.key(),
                    host_visible: block.host_visible(),
                    is_live_segment: block.segment && block.freed.is_none(),
                });
                last = Some(block);
            }
        }
        Some(found)
    }

    fn words(&self, kernel: &Kernel) -> impl Iterator<Item = u64> {
        let parameters = (0..).map_while(|index| self.arguments.parameter(kernel, index));
        parameters.flat_map(|bytes| bytes.as_chunks().0).map(|word| u64::from_ne_bytes(*word))
    }

    /// The CPU may damage a block between two launches, so each launch with such a block stands alone.
    fn likeness(
        &self,
        state: &State,
        timeline: usize,
        stack: StackId,
        kernel: &Kernel,
        given: &[Argument],
    ) -> Option<Likeness> {
        if given.iter().any(|each| each.host_visible) {
            return None;
        }
        let blocks = given.iter().map(|each| mix(each.block.base, each.block.generation)).fold(0, u64::wrapping_add);
        // An expandable segment is no block, so a launch on its tensors is given none.
        let is_on_tensors =
            if given.is_empty() { state.tensors.is_following() } else { given.iter().all(|each| each.is_live_segment) };
        let is_in_pool = is_on_tensors && dump::settings::path().is_some();
        Some(Likeness { timeline, stack, kernel: kernel.id, grid: self.grid, block: self.block, blocks, is_in_pool })
    }
}

/// Runs a launch; `launch` is `None` for a graph.
pub fn run(site: Site, launch: Option<Launch>, real: impl FnOnce() -> Status) -> Status {
    if !driver::executes(site.stream) {
        let status = real();
        if let Some(launch) = launch.filter(|_| status == SUCCESS) {
            twins::graphs::captured(launch.arguments.function());
        }
        return status;
    }
    let stream = CheckedStream::prepare(site.stream);
    let kernel = launch.as_ref().and_then(|launch| kernels::describe(launch.arguments.function()));
    let (mut arguments, mut unarmed) = (None, Vec::new());
    let batch = state::with(|state| {
        let (known, stream) = (launch.as_ref().zip(kernel.as_deref()), stream?);
        arguments = known.and_then(|(launch, kernel)| launch.blocks_given(kernel, &state.table));
        let likeness = known.and_then(|(launch, kernel)| {
            launch.likeness(state, stream.timeline, site.stack, kernel, arguments.as_ref()?)
        });
        unarmed = guests::unarmed_contexts(state, stream.context, arguments.as_deref());
        state.context(stream.context)?.join_batch(stream.timeline, likeness)
    });
    guests::arm(unarmed);
    if stream.is_none() {
        note_unchecked(site.stream);
    }
    let after = batch.or_else(|| service::run(stream?, ServiceRequest::launch(arguments.as_deref())));
    let status = match &launch {
        Some(launch) => {
            let (stack, given) = (site.stack, arguments.as_deref().unwrap_or_default());
            let known = kernel.as_deref().zip(stream);
            twins::launch::run(
                known.map(|(kernel, stream)| KernelLaunch { launch, kernel, stream, stack, given }),
                real,
            )
        }
        None => real(),
    };
    let (grid, block) = launch.as_ref().map_or(([0; 3], [0; 3]), |launch| (launch.grid, launch.block));
    let action = match launch {
        Some(_) => CudaAction::Launch { kernel: kernel.as_ref().map_or(0, |kernel| kernel.id), grid, block },
        None => CudaAction::LaunchGraph,
    };
    state::with(|state| {
        state.launches += 1;
        let (number, clock, stream, after) = (state.launches, state.tick(), stream?, after?);
        // A launch that is told to block reports its own fault.
        let ran = status == SUCCESS || super::fault::is_fault(status);
        let issued = IssuedLaunch {
            number,
            clock,
            timeline: stream.timeline,
            is_on_default_stream: is_default_stream(stream.handle),
            after,
            kernel,
            grid,
            block,
            stack: site.stack,
            arguments,
        };
        if ran {
            record(state, stream.context, launch.as_ref(), issued);
        }
        Some(())
    });
    site.log(stream.map_or(0, |stream| stream.device), status, action);
    status
}

fn record(state: &mut State, context: Handle, launch: Option<&Launch>, issued: IssuedLaunch) {
    if let Some((launch, kernel)) = launch.zip(issued.kernel.as_deref()) {
        state.registered.note_launch(launch.words(kernel), context, &issued);
    }
    pending::note_launch(&mut state.table, context, &issued);
    guests::launched(state, context, &issued);
    if let Some(context) = state.context(context) {
        context.launched(issued);
    }
}

/// A stream that the driver does not know is the program's affair, and a context without a checker has its caveat.
#[cold]
fn note_unchecked(stream: Handle) {
    let is_known = |context| state::with(|state| state.context(context).map(drop)).is_some();
    if driver::context_of(stream).is_ok_and(is_known) {
        caveat("More than 127 streams had work at once, so some launches were checked late and go unnamed.");
    }
}
