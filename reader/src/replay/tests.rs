use std::ops::ControlFlow;

use cutrace_format::event::{CudaAction, Note};
use cutrace_format::finding::Region;
use cutrace_format::record::{Fork, Process};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::script::{HEAP, Script};
use super::*;
use crate::trace::Trace;

#[derive(Default)]
struct Observed {
    threads: Vec<u32>,
    /// Offsets into the heap, and sizes.
    live: Vec<(u64, u64)>,
    remembered: usize,
    gaps: Gaps,
}

impl Observer for Observed {
    type Output = Self;

    fn event(&mut self, moment: &Moment, _: Event, _: &Memory) -> ControlFlow<()> {
        self.threads.push(moment.thread);
        ControlFlow::Continue(())
    }

    fn finish(self, memory: &Memory, gaps: Gaps) -> Self {
        let live = memory.live().map(|block| (block.start - HEAP, block.size)).collect();
        Self { live, remembered: memory.heap.iter().chain(memory.cuda.iter()).count(), gaps, ..self }
    }
}

fn replay(traces: &[Trace]) -> Vec<Observed> {
    Replay::new(traces).run(|_, _| Observed::default())
}

/// Also demands that no event is taken for a fault.
fn replay_valid(script: Script) -> Observed {
    let traces = [script.build()];
    assert_eq!(Replay::new(&traces).verify()[0].disagreements, [""; 0]);
    replay(&traces).remove(0)
}

fn forked(pid: u32, parent_trace: u64, epoch: u64) -> Script {
    let mut script = Script::of(Process { pid, fork: Some(Fork { parent_trace, epoch }), ..Process::default() });
    script.on(0, epoch, 0);
    script
}

#[test]
fn the_epoch_comes_before_the_time() {
    let mut script = Script::new();
    script.on(1, 2, 10).malloc(HEAP, 30);
    script.on(0, 1, 20).malloc(HEAP, 8).free(HEAP);
    script.on(2, 2, 5).malloc(HEAP + 64, 1);
    let seen = replay_valid(script);
    assert_eq!((seen.threads, seen.live), (vec![100, 100, 102, 101], vec![(0, 30), (64, 1)]));
}

#[test]
fn a_stream_waits_for_the_allocation_and_the_growth_of_its_block() {
    let mut script = Script::new();
    script.on(1, 1, 0).memset(HEAP, 20).free(HEAP);
    script.on(2, 1, 5).malloc(HEAP, 8).on(2, 1, 9).realloc(HEAP, HEAP, 20);
    let seen = replay_valid(script);
    assert_eq!((seen.threads, seen.live), (vec![102, 102, 101, 101], vec![]));
}

#[test]
fn what_another_stream_did_in_the_same_epoch_may_have_come_later() {
    let mut script = Script::new();
    script.malloc(HEAP, 20).malloc(HEAP + 64, 20).on(0, 2, 0).realloc(HEAP + 64, HEAP + 64, 4).malloc(HEAP + 128, 8);
    script.on(1, 2, 1).free(HEAP).free(HEAP + 128);
    script.on(2, 2, 2).memset(HEAP, 20).memset(HEAP + 64, 20);
    script.on(0, 2, 3).realloc(HEAP + 128, HEAP + 128, 12);
    assert_eq!(replay_valid(script).live, [(64, 4)]);
}

#[test]
fn freed_blocks_are_forgotten_with_their_addresses() {
    let mut script = Script::new();
    script.malloc(HEAP, 8).malloc(HEAP + 32, 8).malloc(HEAP + 8192, 8).free(HEAP).free(HEAP + 32).free(HEAP + 8192);
    script.on(0, 2, 0).malloc(HEAP, 100).note(Note::HeapUnmapped { start: HEAP + 4096, length: 8192 });
    let address = 1 << 40;
    script.cuda("cuMemAlloc", 0, CudaAction::Allocate { address, size: 8, region: Region::Device });
    script.cuda("cuMemFree", 0, CudaAction::Free { address }).cuda("cuMemFree", 0, CudaAction::Released { address });
    assert_eq!(replay_valid(script).remembered, 1);
}

#[test]
fn a_child_starts_from_its_parent_at_the_fork() {
    let mut parent = Script::new();
    parent.malloc(HEAP, 1).malloc(HEAP + 32, 2).on(0, 5, 0).free(HEAP).malloc(HEAP + 64, 3);
    let mut child = forked(2, 1, 5);
    child.free(HEAP + 32).on(0, 7, 0).malloc(HEAP + 96, 4);
    let traces = [parent.build(), child.build(), forked(3, 2, 6).build(), forked(4, 1, 9).build()];
    let live: Vec<_> = replay(&traces).into_iter().map(|seen| seen.live).collect();
    assert_eq!(live, [vec![(32, 2), (64, 3)], vec![(0, 1), (96, 4)], vec![(0, 1)], vec![(32, 2), (64, 3)]]);

    let grandchild = Replay::new(&traces).only(|trace| trace.process().pid == 3).run(|_, _| Observed::default());
    assert_eq!(grandchild.iter().map(|seen| &seen.live).collect::<Vec<_>>(), [&[(0, 1)]]);
}

#[test]
fn gaps_are_told_and_passed_on_to_children() {
    let mut parent = Script::new();
    parent.malloc(HEAP, 1).builder.lose(0, 7);
    parent.malloc(HEAP, 2);
    let seen = replay(&[parent.build(), forked(2, 1, 5).build(), forked(3, 99, 5).build()]);
    assert_eq!((seen[0].gaps.events_lost, &seen[0].live), (7, &vec![(0, 2)]));
    assert_eq!(seen[1].gaps, Gaps { parent_incomplete: true, ..Gaps::default() });
    assert_eq!(seen[2].gaps, Gaps { parent_absent: true, ..Gaps::default() });
}

#[test]
fn a_child_inherits_what_an_inventory_restored() {
    let mut parent = Script::new();
    parent.lose_until(2).inventory(3, &[(1, HEAP, 9), (2, HEAP + 32, 5)]).on(0, 4, 4).free(HEAP + 32);
    let seen = replay(&[parent.build(), forked(2, 1, 2).build(), forked(3, 1, 5).build()]);
    assert_eq!((&seen[1].live, seen[1].gaps.knows_live_memory()), (&vec![], false));
    assert_eq!((&seen[2].live, seen[2].gaps.knows_live_memory()), (&vec![(0, 9)], true));
}

#[test]
fn an_observer_of_changes_stays_in_step_across_an_inventory() {
    struct LiveBytes(u64);

    impl Observer for LiveBytes {
        type Output = u64;

        fn change(&mut self, _: &Moment, change: Change, block: &Block) {
            self.0 = if change == Change::Began { self.0 + block.size } else { self.0 - block.size };
        }

        fn finish(self, _: &Memory, _: Gaps) -> u64 {
            self.0
        }
    }

    let mut script = Script::new();
    script.malloc(HEAP, 1).malloc(HEAP + 32, 20).lose_until(2);
    script.inventory(3, &[(1, HEAP + 32, 20), (2, HEAP + 64, 300), (3, HEAP + 512, 4000)]).on(0, 4, 4).free(HEAP + 64);
    assert_eq!(Replay::new(&[script.build()]).run(|_, _| LiveBytes(0)), [4020]);
}

#[test]
fn a_free_waits_for_its_allocation_where_the_extent_of_the_heap_is_lost() {
    let mut script = Script::of(Process::default());
    script.lose_until(1).on(0, 2, 0).free(HEAP).on(1, 2, 5).malloc(HEAP, 8);
    assert_eq!(replay(&[script.build()])[0].live, []);
}

#[test]
fn processes_that_claim_to_be_each_others_parents_are_replayed_once() {
    assert_eq!(replay(&[forked(1, 2, 1).build(), forked(2, 1, 1).build(), forked(3, 3, 1).build()]).len(), 3);
}

#[test]
fn a_stream_that_is_decoded_on_its_own_thread_keeps_its_order_and_can_be_left_early() {
    let (mut script, rounds) = (Script::new(), 60_000);
    for round in 0..rounds {
        let address = HEAP + round * 7919 % 5000 * 64;
        if round % 1000 == 0 {
            script.on(1, round + 1, round).memset(1, 1).on(0, round + 2, round);
        }
        if round >= 5000 {
            script.free(address);
        }
        script.malloc(address, 1 + round % 48);
    }
    let traces = [script.build()];
    assert_eq!(Replay::new(&traces).verify()[0].disagreements, [""; 0]);
    let seen = replay(&traces).remove(0);
    let mut live: Vec<_> = (rounds - 5000..rounds).map(|round| (round * 7919 % 5000 * 64, 1 + round % 48)).collect();
    live.sort_unstable();
    assert_eq!((seen.threads.len(), seen.live), (115_060, live));

    let (filter, symbols) = (&Filter::default(), &Default::default());
    let (listing, mut text) = (Listing { filter, form: Form::JsonLines, stacks: false, symbols }, Vec::new());
    listing.write_live(&Replay::new(&traces), 3, &mut text).unwrap();
    assert!(text.ends_with(b"\"event\":3,\"blocks\":2,\"bytes\":3}\n"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

    /// Threads share a few blocks, with clocks that say nothing about the true order.
    #[test]
    fn any_correct_program_replays_without_a_fault(
        steps in prop::collection::vec((0..4u32, 0..6u64, 0..5u8, 1..48u64, 0..50u64), 1..200),
    ) {
        let (mut script, mut epoch) = (Script::new(), 1);
        // Each slot's size and allocating stream, and the epoch of its last free.
        let (mut blocks, mut freed_in) = ([None; 6], [0; 6]);
        for (stream, slot, choice, size, micros) in steps {
            let (address, slot) = (HEAP + 64 * slot, slot as usize);
            epoch += u64::from(blocks[slot].is_none() && freed_in[slot] == epoch);
            script.on(stream, epoch, micros);
            match (blocks[slot], choice) {
                (None, _) => blocks[slot] = Some((size, stream)).inspect(|_| _ = script.malloc(address, size)),
                (Some(_), 0) => {
                    script.free(address);
                    (blocks[slot], freed_in[slot]) = (None, epoch);
                }
                (Some((_, owner)), 1 | 2) if owner == stream => {
                    script.realloc(address, address, size);
                    blocks[slot] = Some((size, stream));
                }
                (Some((size, _)), _) => _ = script.memset(address, size),
            }
        }
        let expected = (0..).step_by(64).zip(blocks).filter_map(|(offset, block)| Some((offset, block?.0)));
        prop_assert_eq!(replay_valid(script).live, expected.collect::<Vec<_>>());
    }
}
