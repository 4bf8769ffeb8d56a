//! The heap against a simple model: a map of the live blocks and their content.

use std::collections::BTreeMap;

use cutrace_format::finding::Kind;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::local::{Conditions, Intact, Local};
use super::span::Slot;
use super::word::Family;
use super::{MINIMUM_ALIGNMENT, Request, damage, table};
use crate::arch::wide::{self, Wide};

struct Heap {
    local: Local,
}

fn request(size: usize) -> Request {
    Request { size, alignment: MINIMUM_ALIGNMENT, family: Family::Malloc, stack: 0, zeroed: false }
}

fn slot_at(address: usize) -> Slot {
    table::span_at(address).and_then(|span| span.slot_at(address)).unwrap()
}

fn room(address: usize) -> usize {
    table::span_at(address).map_or(0, |span| span.room(address))
}

fn bytes<'a>(start: usize, length: usize) -> &'a mut [u8] {
    // SAFETY: the tests pass their own blocks, and the zones of those.
    unsafe { std::slice::from_raw_parts_mut(start as *mut u8, length) }
}

impl Heap {
    fn new(quarantine: usize) -> Self {
        Self::with_pool(quarantine, None)
    }

    fn with_pool(quarantine: usize, pool: Option<usize>) -> Self {
        wide::detect();
        let mut local = Local::new(pool).unwrap();
        local.configure(Conditions { is_plain: true, is_alone: false, quarantine });
        Self { local }
    }

    /// As the hooks do: quickly if that works.
    fn allocate(&mut self, request: Request) -> usize {
        let is_plain = request.alignment == MINIMUM_ALIGNMENT && !request.zeroed;
        let quick = Wide::get()
            .filter(|_| is_plain)
            .and_then(|wide| self.local.try_allocate(wide, request.size, request.family, 0, || ()));
        quick.unwrap_or_else(|| self.local.allocate(&request, request.size).unwrap().start())
    }

    fn quick_to_free(&self, address: usize) -> Option<Intact> {
        self.local.inspect(Wide::get()?, Local::approach(address)?, Family::Malloc)
    }

    fn free(&mut self, address: usize) {
        match self.quick_to_free(address) {
            Some(intact) => assert!(self.local.free_quickly(intact, 0)),
            None => {
                assert!(self.local.mark_freed(slot_at(address), 0));
                self.local.hold(slot_at(address), true);
            }
        }
    }
}

#[derive(Debug, Clone)]
enum Step {
    Allocate { size: usize, alignment: usize, zeroed: bool },
    Free(prop::sample::Index),
    Resize(prop::sample::Index, usize),
}

fn size() -> impl Strategy<Value = usize> {
    prop_oneof![60 => 0..200usize, 20 => 0..6000usize, 4 => 0..140_000usize, 1 => (2usize << 20) - 400..(2 << 20) + 9000]
}

fn step() -> impl Strategy<Value = Step> {
    let alignment = prop_oneof![9 => Just(4), 1 => 4..18u32];
    prop_oneof![
        4 => (size(), alignment, prop::bool::weighted(0.2)).prop_map(|(size, bits, zeroed)| Step::Allocate { size, alignment: 1 << bits, zeroed }),
        4 => any::<prop::sample::Index>().prop_map(Step::Free),
        1 => (any::<prop::sample::Index>(), size()).prop_map(|(index, size)| Step::Resize(index, size)),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn blocks_keep_their_bounds_and_content(steps in prop::collection::vec(step(), 2000), quarantine in prop_oneof![Just(0), Just(20_000)]) {
        // Blocks are freed by any thread's side, whichever allocated them.
        let mut heaps = [Heap::new(quarantine), Heap::with_pool(quarantine, Some(0)), Heap::with_pool(quarantine, Some(0))];
        let mut live: BTreeMap<usize, (usize, u8)> = BTreeMap::new();
        for (turn, step) in steps.into_iter().enumerate() {
            let (heap, mark) = (&mut heaps[turn % 4 % 3], turn as u8);
            if turn % 101 == 0 {
                heap.local.vacate();
            }
            let pick = |index: prop::sample::Index| live.iter().nth(index.index(live.len().max(1))).map(|(start, block)| (*start, *block));
            let (start, size) = match step {
                Step::Allocate { size, alignment, zeroed } => {
                    let start = heap.allocate(Request { alignment, zeroed, ..request(size) });
                    prop_assert!(start.is_multiple_of(alignment) && !live.contains_key(&start));
                    prop_assert!(!zeroed || *bytes(start, size) == vec![0; size]);
                    (start, size)
                }
                Step::Free(index) => {
                    let Some((start, (size, mark))) = pick(index) else { continue };
                    prop_assert!(*bytes(start, size) == vec![mark; size] && slot_at(start).is_intact());
                    heap.free(start);
                    live.remove(&start);
                    continue;
                }
                Step::Resize(index, size) => {
                    let Some((start, _)) = pick(index).filter(|(start, _)| heap.local.can_resize(slot_at(*start), &request(size))) else { continue };
                    prop_assert!(heap.local.resize(slot_at(start), &request(size)));
                    (start, size)
                }
            };
            bytes(start, size).fill(mark);
            live.insert(start, (size, mark));
            prop_assert_eq!([room(start), room(start + size / 2), room(start + size), room(start - 1)], [size, size - size / 2, 0, 0]);
            prop_assert!(heap.local.damages.is_empty());
        }
        live.into_keys().for_each(|start| heaps[0].free(start));
    }

    #[test]
    fn a_store_just_outside_is_blamed_on_its_block(size in size(), distance in 0..8usize, is_before: bool) {
        let mut heap = Heap::new(1 << 20);
        let [_, block, _] = [(); 3].map(|()| heap.allocate(request(size)));
        let (address, kind) = if is_before { (block - 1 - distance, Kind::Underflow) } else { (block + size + distance, Kind::Overflow) };
        bytes(address, 1).fill(0);
        prop_assert!(heap.quick_to_free(block).is_none());
        let found = damage::diagnose(slot_at(block)).unwrap();
        prop_assert_eq!((found.kind, found.block.start, found.bytes), (kind, block, address..address + 1));
        prop_assert_eq!(damage::diagnose(slot_at(block)), None);
    }
}

#[test]
fn an_overflow_through_its_neighbours_is_one_finding_whichever_is_freed_first() {
    let mut heap = Heap::new(1 << 20);
    let blocks = [(); 4].map(|()| heap.allocate(request(24)));
    bytes(blocks[0], blocks[2] + 4 - blocks[0]).fill(1);
    let found: Vec<_> = blocks.iter().rev().filter_map(|block| damage::diagnose(slot_at(*block))).collect();
    assert_eq!(
        found.iter().map(|damage| (damage.kind, damage.block.start, damage.bytes.start)).collect::<Vec<_>>(),
        [(Kind::Overflow, blocks[0], blocks[0] + 24)]
    );
}

#[test]
fn a_store_into_a_freed_block_shows_when_its_memory_is_reused() {
    let mut heap = Heap::new(4096);
    let stale = heap.allocate(request(100));
    heap.free(stale);
    bytes(stale + 50, 1).fill(0);
    for _ in 0..5000 {
        let block = heap.allocate(request(100));
        heap.free(block);
    }
    assert_eq!(
        heap.local.damages.iter().map(|damage| (damage.kind, damage.bytes.start)).collect::<Vec<_>>(),
        [(Kind::UseAfterFree, stale + 50)]
    );
}

#[test]
fn of_two_threads_that_have_looked_at_a_block_only_one_frees_it() {
    let (mut one, mut other) = (Heap::new(1 << 20), Heap::new(1 << 20));
    for size in [40, 20_000, 3 << 20] {
        let [first, block] = [(); 2].map(|()| one.allocate(request(size)));
        other.free(first);
        let looked_at = other.quick_to_free(block);
        one.free(block);
        assert!(looked_at.is_none_or(|intact| !other.local.free_quickly(intact, 0)));
        assert!(!other.local.mark_freed(slot_at(block), 0) && !other.local.resize(slot_at(block), &request(size)));
    }
}
