//! `--leaks`: at exit, finds the blocks that nothing points to. Any aligned word that could be a pointer
//! into a block counts as one, so the search errs towards silence.

mod graph;
mod roots;

use std::collections::BTreeMap;

use cutrace_format::StackId;
use cutrace_format::finding::{Detail, Detection, Finding, Kind, Object, Region};
use cutrace_format::record::Caveat;

use crate::arch;
use crate::check::{device, findings};
use crate::env::caveats;
use crate::heap::central::CENTRAL;
use crate::heap::span;
use crate::loader::modules::{self, Module};
use crate::sys::stderr;
use crate::thread::context::Context;
use crate::thread::pause;
use crate::unwind::intern;
use graph::{Graph, Node};
use roots::Memory;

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

fn live_blocks(cuda: Vec<(Object, StackId)>) -> Vec<Node> {
    let heap = span::all().flat_map(|span| span.slots()).filter(|slot| slot.word().is_live());
    let heap = heap.map(|slot| Node::new(slot.range(), Region::Heap, slot.word().allocated_at()));
    heap.chain(cuda.into_iter().map(|(object, stack)| {
        Node::new(object.start as usize..(object.start + object.size) as usize, object.region, stack)
    }))
    .collect()
}

fn give_up(reason: String) {
    stderr::warn(format_args!("no leak search: {reason}"));
    caveats::note(Caveat::Leaks(reason));
}

/// `can_pause` says that other threads can be sent [`pause::SIGNAL`].
#[inline(never)]
pub fn search(context: &mut Context, can_pause: bool) {
    let registers = arch::preserved_registers();
    let memory = match Memory::open() {
        Ok(memory) => memory,
        Err(error) => return give_up(format!("cannot read the process's memory through /proc: {error}")),
    };
    let (own_words, own_stack_from) = roots::own_frames(context);
    let cuda = device::blocks().live();
    let Some(central) = CENTRAL.lock() else {
        return give_up("exit was called from a signal handler that interrupted malloc".into());
    };
    let paused = pause::others(can_pause);
    let mut graph = Graph::new(live_blocks(cuda));
    let mut verdicts = BTreeMap::new();
    graph.keep(|node| {
        let is_kept;
        (is_kept, node.is_drivers) =
            *verdicts.entry((node.region, node.stack)).or_insert_with(|| ownership(node.region, node.stack));
        is_kept
    });
    registers
        .into_iter()
        .chain(own_words)
        .chain(roots::thread_arguments())
        .chain(paused.registers.clone())
        .for_each(|word| graph.reach(word));
    let drivers: Vec<_> = modules::all().filter(|module| module.is_loaded() && is_driver(module)).collect();
    memory.scan_roots(own_stack_from, &mut |address, word| {
        graph.reach_from(word, drivers.iter().any(|module| module.range.contains(&address)));
    });
    let leaks = graph.lost(&mut |range, visit| memory.scan_block(range, visit));
    let unseen = paused.unseen;
    drop((paused, central));

    if unseen > 0 && !leaks.is_empty() {
        caveats::note(Caveat::Leaks(format!(
            "{unseen} running threads could not be paused; a block that only their registers point to counts as lost"
        )));
    }
    for leak in leaks {
        let (node, stack) = (&leak.example, intern::frames(leak.example.stack));
        let object = Object {
            region: node.region,
            start: node.range.start as u64,
            size: node.range.len() as u64,
            allocated: stack.clone(),
            ..Object::default()
        };
        let totals = [(leak.direct, false), (leak.indirect, true)].into_iter().filter(|((blocks, _), _)| *blocks > 0);
        let details = totals.map(|((blocks, bytes), indirect)| Detail::Leaked { blocks, bytes, indirect }).collect();
        let finding = Finding {
            kind: Kind::Leak,
            size: Some(leak.direct.1),
            object: Some(object),
            stack,
            detection: Detection::AtExit,
            details,
            ..Finding::default()
        };
        findings::report(context, finding, leak.direct.0);
    }
}
