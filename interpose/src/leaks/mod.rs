//! `--leaks`: at exit or on request, finds the blocks that nothing points to. Any aligned word that could be a pointer
//! into a block counts as one, so the search errs towards silence.

mod findings;
mod graph;
mod kernel;
mod roots;
pub mod running;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cutrace_format::StackId;
use cutrace_format::finding::{Object, Region};
use cutrace_format::record::Caveat;

use crate::check::device;
use crate::env::caveats;
use crate::heap::central::CENTRAL;
use crate::heap::span;
use crate::loader::modules::{self, Module};
use crate::sys::stderr;
use crate::thread::context::Context;
use crate::thread::holdings::Holdings;
use crate::thread::{pause, registry};
use crate::unwind::intern;
use graph::{Graph, Node};
use roots::Memory;
pub use roots::of_ending_thread;

/// How long the other threads get to stop at exit.
const PATIENCE_MICROS: u64 = 500_000;
const UNREADABLE: &str = "cannot read the process's memory through /proc";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    Exit,
    Check,
}

/// Libraries that keep blocks by means that a search cannot see, and that the user cannot mend.
const DRIVER_LIBRARIES: [&[u8]; 5] =
    [b"libcuda.so", b"libcudart.so", b"libnvidia-", b"libcupti.so", b"libcudadebugger.so"];

fn is_driver(module: &Module) -> bool {
    DRIVER_LIBRARIES.iter().any(|prefix| module.file_name().starts_with(prefix))
}

/// Whether a block is the system's own, and whether it is the driver's.
fn ownership(region: Region, stack: StackId) -> (bool, bool) {
    let frames = intern::frames(stack);
    let mut modules =
        frames.iter().filter_map(|frame| modules::by_id(frame.module)).filter(|module| module.is_loaded());
    // strdup and its like allocate for their caller.
    let owner = modules.find(|module| !module.is_libc());
    let is_drivers = region == Region::Heap && owner.is_some_and(is_driver);
    (is_drivers || owner.is_none_or(Module::is_loader) && !frames.iter().all(|frame| frame.module == 0), is_drivers)
}

fn range_of(object: &Object) -> Range<usize> {
    object.start as usize..(object.start + object.size) as usize
}

fn live_blocks(cuda: Vec<(Object, StackId)>) -> Vec<Node> {
    let mut spans: Vec<_> = span::all().collect();
    // The blocks are then in order already, and far more of them need no sorting.
    spans.sort_unstable_by_key(|span| span.memory.get().start);
    let live = spans.into_iter().flat_map(|span| span.slots()).filter(|slot| slot.word().is_live());
    let heap = live.map(|slot| Node::new(slot.range(), Region::Heap, slot.word().allocated_at()));
    heap.chain(cuda.into_iter().map(|(object, stack)| Node::new(range_of(&object), object.region, stack))).collect()
}

fn give_up(reason: String) {
    stderr::warn(format_args!("no leak search: {reason}"));
    caveats::note(Caveat::Leaks(reason));
}

/// The live blocks, with those marked that the roots point to. The heap is locked, and the other threads paused.
fn reach_from_roots(memory: &Memory, cuda: Vec<(Object, StackId)>, threads: [&Holdings; 2]) -> Option<Graph> {
    let mut cuda_ranges: Vec<_> = cuda.iter().map(|(object, _)| range_of(object)).collect();
    cuda_ranges.sort_unstable_by_key(|range| range.start);
    let mut graph = Graph::new(live_blocks(cuda));
    // For each kind of block: whether it is kept whatever points to it, and whether it is the driver's.
    let allocating = registry::in_use().map(|thread| thread.allocating.load(Relaxed)).filter(|stack| *stack != 0);
    let mut verdicts: BTreeMap<_, _> = allocating.map(|stack| ((Region::Heap, stack), (true, false))).collect();
    graph.keep(|node| {
        let is_kept;
        (is_kept, node.is_drivers) =
            *verdicts.entry((node.region, node.stack)).or_insert_with(|| ownership(node.region, node.stack));
        is_kept
    });
    for word in threads.iter().flat_map(|each| &each.words).copied().chain(roots::thread_arguments()) {
        graph.reach(word);
    }
    let drivers: Vec<_> = modules::all().filter(|module| module.is_loaded() && is_driver(module)).collect();
    let dead = threads.iter().flat_map(|each| &each.dead).cloned().collect();
    memory.scan_roots(dead, &cuda_ranges, &mut |address, word| {
        graph.reach_from(word, drivers.iter().any(|module| module.range.contains(&address)));
    })?;
    Some(graph)
}

/// For a process that is ending.
#[inline(never)]
pub fn search(context: &mut Context, own: &Holdings) {
    let memory = match Memory::open() {
        Ok(memory) => memory,
        Err(error) => return give_up(format!("{UNREADABLE}: {error}")),
    };
    // Once the other threads are paused, one of them may hold the lock that this takes.
    let cuda = device::blocks().live();
    let Some(central) = CENTRAL.lock() else {
        return give_up("the process ended in a signal handler that had interrupted malloc".into());
    };
    pause::expect_exit();
    let paused = pause::others(PATIENCE_MICROS);
    let graph = reach_from_roots(&memory, cuda, [own, &paused.holdings]);
    let leaks = graph.map(|graph| {
        let scan = &mut memory.scanner(graph.extent());
        graph.lost(scan)
    });
    let unseen = paused.unseen;
    drop((paused, central));

    let Some(leaks) = leaks else { return give_up(UNREADABLE.into()) };
    if unseen > 0 && !leaks.is_empty() {
        caveats::note(Caveat::Leaks(format!(
            "{unseen} running threads could not be paused; a block that only their registers point to counts as lost"
        )));
    }
    leaks.iter().for_each(|leak| findings::report(context, leak, Occasion::Exit));
}
