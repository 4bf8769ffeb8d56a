//! Launches a twin in place of its original.

#![forbid(unsafe_code)]

use std::ffi::c_void;
use std::sync::Arc;

use cutrace_format::StackId;
use cutrace_format::options::OnError;

use super::calls::Dimensions;
use super::choice::Expense;
use super::coverage::{self, Obstacle};
use super::exchange::Publication;
use super::loaded::{LoadedTwin, product};
use super::strays::{CheckedLaunch, LaunchOrigin};
use super::{build, change, gate, now, share, sources, with};
use crate::cuda::arguments::{Arguments, PointerList};
use crate::cuda::host::options;
use crate::cuda::kernels::Kernel;
use crate::cuda::launch::Launch;
use crate::cuda::memory::mappings;
use crate::cuda::state::{self, State};
use crate::cuda::types::{Handle, SUCCESS, Status};
use crate::cuda::zones::CheckedStream;
use crate::cuda::zones::history::Argument;
use crate::cuda::{fault, tensors};
use crate::sys::table::mix;

/// Makes the program's launch call with another function and list of arguments.
pub type Relaunch<'call> = &'call dyn Fn(Handle, PointerList) -> Status;

/// A twin with all its arguments.
pub struct Substitute {
    pub twin: Arc<LoadedTwin>,
    dimensions: Dimensions,
    /// The original's, and then the twin's own.
    arguments: Vec<Vec<u8>>,
}

/// The original's arguments, or `None` if they cannot be read.
fn copy_arguments(arguments: &Arguments, kernel: &Kernel) -> Option<Vec<Vec<u8>>> {
    (0..kernel.parameters()?.len()).map(|index| arguments.parameter(kernel, index).map(<[u8]>::to_vec)).collect()
}

fn as_integers(arguments: &[Vec<u8>]) -> Vec<i64> {
    let narrow = arguments.iter().flat_map(|bytes| bytes.as_chunks().0).map(|bytes| i32::from_ne_bytes(*bytes).into());
    let wide = arguments.iter().flat_map(|bytes| bytes.as_chunks().0).map(|bytes| i64::from_ne_bytes(*bytes));
    narrow.chain(wide).collect()
}

/// What a twin is to do.
pub struct TwinOrder<'a> {
    pub context: Handle,
    pub kernel: &'a Kernel,
    pub arguments: &'a Arguments<'a>,
    pub dimensions: Dimensions,
    pub origin: LaunchOrigin,
    /// Each access is reported once for a run of launches with the same tag.
    pub tag: u64,
}

impl TwinOrder<'_> {
    /// Makes the twin ready, and notes the launch for what it may report. The table is yet to be delivered.
    pub fn prepare(self, twin: Arc<LoadedTwin>, is_new: bool) -> Option<(Substitute, Publication, u64)> {
        let Self { context, kernel, dimensions, origin, .. } = self;
        // The runtime can unload code past the hooks, and the driver may give the handle to a kernel of the same name.
        if !sources::of(kernel.code()).is_some_and(|source| Arc::ptr_eq(&source, &twin.source)) {
            build::discard(context, kernel);
            return None;
        }
        let Some(mut arguments) = copy_arguments(self.arguments, kernel).filter(|_| twin.fits(dimensions, is_new))
        else {
            change(|twins| twins.candidate(context, kernel).meet(Obstacle::Misfit));
            return None;
        };
        let words = arguments.iter().flat_map(|bytes| bytes.as_chunks().0).map(|word| u64::from_ne_bytes(*word));
        // A graph outlives its tensors. And an access that is skipped cannot be excused afterwards.
        let narrows = origin.timeline().is_some() && options().on_error != OnError::Clamp;
        let mut given_tensors = Vec::new();
        let (publication, clock) = with(|twins| {
            let exchange = twins.context(context).exchange.as_mut()?;
            let (publication, launch) = state::with(|state| {
                let publication = exchange.publish(state, twin.twin.statistics().looked_up > 0, origin.timeline());
                let is_pointer = |word: &u64| state.table.holding(*word).is_some() || mappings::contains(state, *word);
                let pointers: Vec<_> = words.filter(is_pointer).collect();
                given_tensors
                    .extend(pointers.iter().filter(|_| narrows).filter_map(|word| tensors::bounding(state, *word)));
                let numbers = if given_tensors.is_empty() { Vec::new() } else { as_integers(&arguments) };
                let (grid, block, number, clock) = (dimensions.0, dimensions.1, state.launches + 1, state.tick());
                Some((
                    publication,
                    CheckedLaunch { twin: twin.clone(), clock, number, grid, block, origin, pointers, numbers },
                ))
            })?;
            let clock = launch.clock;
            twins.launches.add(launch);
            Some((publication, clock))
        })?;
        let word = |index: usize, offset: usize| {
            arguments.get(index)?.get(offset..)?.first_chunk().map(|word| u64::from_ne_bytes(*word))
        };
        let header = cutrace_kernels::Launch { table: publication.address, clock, tag: (self.tag >> 32) as u32 | 1 };
        let pieces: Vec<_> = given_tensors.iter().map(|tensor| tensor.start..tensor.end()).collect();
        let extra = twin.twin.extra_argument(header, &publication.table, &pieces, word);
        arguments.push(extra.into_iter().flat_map(u64::to_ne_bytes).collect());
        Some((Substitute { twin, dimensions, arguments }, publication, clock))
    }
}

impl Substitute {
    pub fn dimensions(&self) -> Dimensions {
        self.dimensions
    }

    /// Lends the function and a list of its arguments to a driver call.
    pub fn call<T>(&self, call: impl FnOnce(Handle, PointerList) -> T) -> T {
        let each: Vec<*const c_void> = self.arguments.iter().map(|bytes| bytes.as_ptr().cast()).collect();
        call(self.twin.function, each.as_ptr())
    }
}

/// A kernel's launch on a stream that is not being captured.
pub struct KernelLaunch<'a> {
    pub launch: &'a Launch<'a>,
    pub kernel: &'a Kernel,
    pub stream: CheckedStream,
    pub stack: StackId,
    /// The blocks among its arguments.
    pub given: &'a [Argument],
}

/// Runs the twin if this launch is to be checked and the twin starts, and else `real`.
pub fn run(request: Option<KernelLaunch>, real: impl FnOnce() -> Status) -> Status {
    let status = request.and_then(|request| request.run_twin()).unwrap_or_else(|| gate::pass(real));
    if status == SUCCESS || fault::is_fault(status) {
        coverage::LAUNCHES.raise();
    }
    status
}

impl KernelLaunch<'_> {
    fn run_twin(&self) -> Option<Status> {
        let relaunch = self.launch.relaunch?;
        let (twin, is_new) = build::twin_of(self.stream.context, self.kernel)?;
        let (began, shape) = (now(), state::with(|state| Some(self.shape(state)))?);
        if share().is_some_and(|share| !self.is_chosen(shape, share, began)) {
            return None;
        }
        let substitute = self.prepare(twin, is_new, shape);
        change(|twins| twins.budget.spend(Expense::Launching, now() - began));
        let substitute = substitute?;
        // A launch that the driver refuses leaves nothing behind, and the original then gets its own answer.
        let status = gate::pass(|| substitute.call(relaunch));
        if status != SUCCESS && !fault::is_fault(status) {
            change(|twins| twins.candidate(self.stream.context, self.kernel).meet(Obstacle::Misfit));
            return None;
        }
        substitute.twin.note_run();
        coverage::CHECKED_LAUNCHES.raise();
        Some(status)
    }

    /// A hash of all that tends to decide whether a launch stays in bounds. It is never zero.
    fn shape(&self, state: &State) -> u64 {
        let Launch { grid, block, shared_bytes, .. } = *self.launch;
        let numbers = [self.kernel.id, self.stack, shared_bytes].into_iter().chain(grid).chain(block);
        let mut shape = numbers.fold(0, |hash, number| mix(hash, number.into()));
        for argument in self.given {
            let Some(block) = state.table.get(argument.block) else { continue };
            // A pointer that walks through its block has few shapes, and a new one near the end.
            let bounds = state.tensors.live_at(argument.address).map_or(block.bounds(), |tensor| tensor.bounds());
            let room = bounds.room(argument.address).checked_ilog2();
            shape = mix(
                mix(shape, bounds.size),
                room.map_or(0, |bits| u64::from(bits) + 1) << 1 | u64::from(block.freed.is_some()),
            );
        }
        shape | 1
    }

    fn is_chosen(&self, shape: u64, share: f64, now: u64) -> bool {
        let threads = product(self.launch.grid).saturating_mul(product(self.launch.block));
        let chosen = with(|twins| {
            let candidate = twins.contexts.get_mut(&self.stream.context)?.kernels.get_mut(&self.kernel.handle())?;
            let (_, opening) = candidate.twin.as_mut()?;
            let can_pay = twins.budget.credit(Expense::Launching, Some(share), now) > 0;
            Some(can_pay && twins.sampler.chooses(shape, threads, opening, share, now))
        });
        chosen == Some(true)
    }

    fn prepare(&self, twin: Arc<LoadedTwin>, is_new: bool, shape: u64) -> Option<Substitute> {
        let Self { launch, kernel, stream, stack, .. } = *self;
        let order = TwinOrder {
            context: stream.context,
            kernel,
            arguments: &launch.arguments,
            dimensions: (launch.grid, launch.block, launch.shared_bytes),
            origin: LaunchOrigin::Stream { stack, timeline: stream.timeline },
            tag: shape,
        };
        let (substitute, publication, _) = order.prepare(twin, is_new)?;
        if publication.deliver(stream.handle).is_err() {
            with(|twins| twins.context(stream.context).exchange.as_mut().map(|exchange| exchange.forget_copies()));
            return None;
        }
        Some(substitute)
    }
}
