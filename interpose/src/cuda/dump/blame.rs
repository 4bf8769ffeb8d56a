//! Which launch a dump is about.
//!
//! Queued work goes on after a dump, so the progress marks are noted when the driver opens the file. The dump's
//! kernel and dimensions then pick among the launches that were running.

#![forbid(unsafe_code)]

use cutrace_format::extension::Extension;
use cutrace_format::finding::{Detail, Finding, Launch};
use cutrace_kernels::Fault;

use crate::cuda::state;
use crate::cuda::twins::{in_kernel, strays};
use crate::cuda::types::Handle;
use crate::cuda::zones::context::ContextState;
use crate::cuda::zones::history::IssuedLaunch;
use crate::sys::lock::Lock;

/// How far each timeline of each context had come when the dump began.
static PROGRESS: Lock<Vec<(Handle, Vec<u64>)>> = Lock::new(Vec::new());

pub(super) fn note_progress() {
    let of_context = |context: &ContextState| {
        (context.handle, (0..context.timelines.len()).map(|timeline| context.progress(timeline)).collect())
    };
    let progress = state::with(|state| Some(state.contexts.iter().map(of_context).collect()));
    if let Some(mut noted) = PROGRESS.lock() {
        *noted = progress.unwrap_or_default();
    }
}

pub(super) fn forget() {
    if let Some(mut noted) = PROGRESS.lock() {
        noted.clear();
    }
}

/// Whether a service ran only because work went on after a fault.
pub fn came_after_fault(context: Handle, timeline: usize, ticket: u64) -> bool {
    let Some(progress) = PROGRESS.lock() else { return false };
    let marks = progress.iter().find(|(handle, _)| *handle == context).map(|(_, marks)| marks);
    marks.is_some_and(|marks| marks.get(timeline).is_none_or(|mark| *mark < ticket))
}

/// The launches that may have been the faulting one, oldest first, or `None` if there was no dump.
pub fn suspects<'a>(contexts: &'a [ContextState], fault: Option<&Fault>) -> Option<Vec<&'a IssuedLaunch>> {
    let progress = PROGRESS.lock().map(|noted| noted.clone()).unwrap_or_default();
    if fault.is_none() && progress.is_empty() {
        return None;
    }
    let kernel = fault.map_or(&[][..], |fault| fault.kernel.as_bytes());
    let launches = contexts.iter().flat_map(|context| {
        let marks = progress.iter().find(|(handle, _)| *handle == context.handle).map(|(_, marks)| &marks[..]);
        context.history.launches().map(move |launch| (launch, marks))
    });
    let was_running = |launch: &IssuedLaunch, marks: Option<&[u64]>| {
        marks
            .and_then(|marks| marks.get(launch.timeline))
            .is_some_and(|mark| (launch.after..launch.clock).contains(mark))
    };
    let mut suspects = narrow(launches.map(|(launch, marks)| (launch, was_running(launch, marks))).collect(), kernel);
    let is_as_dumped = |launch: &&IssuedLaunch| {
        launch.kernel.as_ref().is_some_and(|own| *own.name == *kernel)
            && fault.is_some_and(|fault| (launch.grid, launch.block) == (fault.grid_size, fault.block_size))
    };
    if suspects.iter().any(is_as_dumped) {
        suspects.retain(is_as_dumped);
    }
    Some(suspects)
}

/// The best of these that exist: running launches of the kernel, running graphs, and then any launch of either.
fn narrow<'a>(launches: Vec<(&'a IssuedLaunch, bool)>, kernel: &[u8]) -> Vec<&'a IssuedLaunch> {
    let is_of_kernel =
        |launch: &IssuedLaunch| launch.kernel.as_ref().is_some_and(|own| kernel.is_empty() || *own.name == *kernel);
    let is_graph = |launch: &IssuedLaunch| launch.kernel.is_none();
    type Test<'t> = &'t dyn Fn(&IssuedLaunch, bool) -> bool;
    let tests: [Test; 4] = [
        &|launch, is_running| is_running && is_of_kernel(launch),
        &|launch, is_running| is_running && is_graph(launch),
        // A kernel that a kernel has launched.
        &|_, is_running| is_running,
        &|launch, _| is_of_kernel(launch) || is_graph(launch),
    ];
    let passing = |test: Test| {
        launches.iter().filter(|(launch, is_running)| test(launch, *is_running)).map(|(launch, _)| *launch).collect()
    };
    tests.into_iter().map(passing).find(|suspects: &Vec<_>| !suspects.is_empty()).unwrap_or_default()
}

/// Adds what a dump says to the finding of its fault.
pub fn describe(mut finding: Finding, fault: Option<&Fault>) -> (Finding, Vec<Extension>) {
    let Some(fault) = fault else { return (finding, Vec::new()) };
    // Only the dump knows which kernel of a graph it was.
    if !fault.kernel.is_empty() && !finding.details.iter().any(|detail| matches!(detail, Detail::Launch(_))) {
        let range = finding.details.iter().enumerate().find_map(|(index, detail)| match detail {
            Detail::LaunchRange { first, last, .. } => Some((index, *first, *last)),
            _ => None,
        });
        if let Some((index, ..)) = range.filter(|(_, first, last)| first == last) {
            finding.details.remove(index);
        }
        let (kernel, number) = (fault.kernel.clone().into(), range.map_or(0, |(_, first, _)| first));
        finding.details.push(Detail::Launch(Launch { kernel, grid: fault.grid_size, block: fault.block_size, number }));
    }
    let frames = strays::frames_of_fault(fault).unwrap_or_else(|| fault.frames.clone());
    let exception = Extension::DeviceException(fault.exception.to_string());
    (finding, vec![in_kernel(frames, fault.thread, fault.block), exception])
}
