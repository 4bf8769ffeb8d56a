//! Runs *twins* in place of the program's kernels: copies that check each load and store. `cutrace_kernels` writes them.
//!
//! ```text
//! at a load      images, sources          keep what may hold PTX
//! at a launch    choice                   is this one checked, and may a twin be built for it?
//!                build, gate, patience    write the twin, and load it while the context is idle
//!                exchange, blocks         give the device the table of blocks
//!                launch, graphs, loaded   run the twin if it fits, or else the original
//! later          strays, verdict          turn what the twins saw into findings
//! ```
//!
//! [`coverage`] tells the trace how much of this happened. No driver call is made under the lock here, which
//! comes before that of the blocks.

mod blocks;
mod build;
pub(super) mod calls;
mod choice;
mod coverage;
mod exchange;
pub mod gate;
pub mod graphs;
pub mod images;
pub mod launch;
mod loaded;
mod neighbours;
mod patience;
pub mod sources;
pub mod strays;
mod verdict;

pub use verdict::in_kernel;

use std::collections::BTreeMap;
use std::sync::Arc;

use cutrace_format::flags::CheckLaunches;
use cutrace_kernels::Stray;

use self::build::Candidate;
use self::choice::{Budget, Sampler};
use self::exchange::Exchange;
use self::loaded::LoadedTwin;
use self::patience::Patience;
use super::types::Handle;
use super::{driver, state};
use crate::env::config;
use crate::sys::lock::Lock;
use crate::trace::clock;

struct Twins {
    contexts: BTreeMap<Handle, ContextTwins>,
    budget: Budget,
    sampler: Sampler,
    launches: strays::CheckedLaunches,
    graphs: BTreeMap<Handle, graphs::CheckedGraph>,
    reported: strays::Reported,
    /// From a fault until its context ends: the strays that came before it and are yet to be reported.
    before_fault: Option<Vec<(Stray, strays::CheckedLaunch)>>,
}

#[derive(Default)]
struct ContextTwins {
    /// By the handle that the program launches.
    kernels: BTreeMap<Handle, Candidate>,
    /// Made with the first twin.
    exchange: Option<Exchange>,
    patience: Patience,
}

static TWINS: Lock<Twins> = Lock::new(Twins {
    contexts: BTreeMap::new(),
    budget: Budget::new(),
    sampler: Sampler::new(),
    launches: strays::CheckedLaunches::new(),
    graphs: BTreeMap::new(),
    reported: strays::Reported::new(),
    before_fault: None,
});

/// Gives `None` in a signal handler that interrupted the lock's holder, and in a forked child.
fn with<T>(work: impl FnOnce(&mut Twins) -> Option<T>) -> Option<T> {
    if state::is_abandoned() {
        return None;
    }
    work(&mut *TWINS.lock()?)
}

fn change(work: impl FnOnce(&mut Twins)) {
    with(|twins| {
        work(twins);
        Some(())
    });
}

impl Twins {
    fn context(&mut self, handle: Handle) -> &mut ContextTwins {
        self.contexts.entry(handle).or_default()
    }
}

fn mode() -> CheckLaunches {
    let config = config::get();
    config.later_options.launches_to_check(&config.options)
}

/// The share of run time that twins may take, or `None` if they have no limit.
fn share() -> Option<f64> {
    (mode() != CheckLaunches::All).then_some(config::get().later_options.sampling)
}

fn now() -> u64 {
    clock::nanoseconds(libc::CLOCK_MONOTONIC)
}

/// After the program has unloaded a module or a library.
pub fn unloaded(owner: Handle) {
    let Some(source) = sources::forget(owner) else { return };
    let mut orphans: Vec<(Handle, Arc<LoadedTwin>)> = Vec::new();
    change(|twins| {
        for (handle, context) in &mut twins.contexts {
            let gone = context.kernels.extract_if(.., |_, candidate| candidate.comes_from(&source));
            orphans.extend(gone.filter_map(|(_, candidate)| Some((*handle, candidate.twin?.0))));
        }
    });
    // Unloading waits like loading. The program's call has just waited, and a twin that stays costs only memory.
    for (context, twin) in orphans {
        let _ = driver::aside(context, || gate::when_idle(context, patience::GLANCE, || twin.unload()));
    }
}

/// After a context has ended, and its twins with it.
pub fn forget_context(context: Handle) {
    strays::collect();
    with(|twins| twins.contexts.remove(&context));
}
