//! Records who holds the memory when a request for more fails. Events would say that too, but may be lost by then.

#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cutrace_format::StackId;
use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension::{Extension, Shortage};
use cutrace_format::finding::Region;
use cutrace_format::inventory::Total;

use super::memory::block::Backing;
use super::state::{self, State};
use crate::sys::spare_stack;
use crate::thread::log::define_stack;
use crate::trace::{clock, records};

/// So many fit into one record.
const MOST_HOLDERS: usize = 2000;

/// Each live block's stack and size.
fn live_blocks(state: &State, region: Region, device: u16) -> impl Iterator<Item = (StackId, u64)> {
    let is_there = move |place: u16| region != Region::Device || place == device;
    let blocks = state.table.iter().filter(move |block| {
        block.freed.is_none() && block.backing != Backing::Spacer && block.region() == region && is_there(block.device)
    });
    let mappings = state.mappings.values().filter(move |mapping| region == Region::Device && is_there(mapping.device));
    let tensors = state.tensors.live().filter(move |tensor| region == Region::Device && is_there(tensor.device));
    let from_driver =
        blocks.map(|block| (block.allocated, block.size)).chain(mappings.map(|each| (each.stack, each.size)));
    let is_pool = |stack: StackId| state.tensors.is_following() && state.tensors.is_pool_stack(stack);
    from_driver.filter(move |(stack, _)| !is_pool(*stack)).chain(tensors.map(|tensor| (tensor.allocated, tensor.size)))
}

/// `cached` is what a pool held unused, if the request was made of one.
#[cold]
pub fn note(stack: StackId, region: Region, device: u16, size: u64, cached: Option<u64>) {
    static FAILURES: AtomicU64 = AtomicU64::new(0);
    let number = FAILURES.fetch_add(1, Relaxed) + 1;
    if !Shortage::is_worth_recording(number) {
        return;
    }
    spare_stack::run(&mut || {
        let mut by_stack = BTreeMap::new();
        state::change(|state| {
            for (stack, size) in live_blocks(state, region, device) {
                let total = by_stack.entry(stack).or_insert(Total { region, stack, blocks: 0, bytes: 0 });
                (total.blocks, total.bytes) = (total.blocks + 1, total.bytes + size);
            }
        });
        let mut holders: Vec<_> = by_stack.into_values().collect();
        let held = holders.iter().map(|total| total.bytes).sum();
        holders.sort_unstable_by_key(|total| Reverse(total.bytes));
        holders.truncate(MOST_HOLDERS);
        holders.iter().map(|total| total.stack).chain([stack]).for_each(define_stack);
        let micros = clock::micros();
        let shortage = Shortage { region, device, size, stack, micros, number, held, cached, holders };
        records::append_alone(ChunkKind::Definitions, &Extension::Shortage(Box::new(shortage)));
    });
}
