//! Freed blocks that are held back, so that their addresses still mean them.

#![forbid(unsafe_code)]

use std::collections::VecDeque;

use super::block::{Backing, Block, Key, LARGE_GRANULE};
use super::guard;
use crate::cuda::types::Handle;
use crate::cuda::zones::plan::ServiceRequest;
use crate::cuda::zones::service;
use crate::cuda::{driver, state, sync};

const MOST_BYTES: u64 = 256 << 20;
const MOST_BLOCKS: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Evict {
    Nothing,
    #[default]
    Excess,
    All,
}

#[derive(Default)]
pub struct Quarantine {
    /// Oldest first, with their weights.
    blocks: VecDeque<(Key, u64)>,
    bytes: u64,
}

impl Quarantine {
    pub fn hold(&mut self, block: &Block) {
        // A guarded block is better unmapped at once, and one that is too large must not push the others out.
        let leaves_next = block.backing == Backing::Guarded || block.layout.padded > MOST_BYTES;
        if leaves_next {
            self.blocks.push_front((block.key(), 2 * MOST_BYTES));
        } else {
            self.blocks.push_back((block.key(), block.layout.padded));
        }
        self.bytes += if leaves_next { 2 * MOST_BYTES } else { block.layout.padded };
    }

    fn exceeds(&self, factor: usize) -> bool {
        self.bytes >= MOST_BYTES * factor as u64 || self.blocks.len() > MOST_BLOCKS * factor
    }

    /// Whether eviction cannot wait for the next launch.
    pub fn is_overfull(&self) -> bool {
        self.exceeds(2)
    }

    pub fn evict(&mut self, evict: Evict, can_go: impl Fn(Key) -> bool, victims: &mut Vec<Key>) {
        let mut index = 0;
        while (evict == Evict::All || evict == Evict::Excess && self.exceeds(1))
            && let Some((key, weight)) = self.blocks.get(index).copied()
        {
            if can_go(key) {
                self.blocks.remove(index);
                self.bytes -= weight;
                victims.push(key);
            } else {
                index += 1;
            }
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.blocks.iter().map(|(key, _)| *key)
    }
}

/// The size of each device block that a context holds back.
fn held_sizes(context: Handle) -> Vec<u64> {
    let size = |block: &Block| match block.backing {
        Backing::Pinned => 0,
        Backing::Guarded => guard::mapped_bytes(block),
        _ => block.layout.padded,
    };
    let sizes = state::with(|state| {
        let (context, table) = state.parts(context)?;
        let keys = context.held.keys().chain(context.held_on_streams.keys());
        Some(keys.map(|key| table.get(key).map_or(0, size)).collect())
    });
    sizes.unwrap_or_default()
}

pub fn held_bytes(context: Handle) -> u64 {
    held_sizes(context).into_iter().sum()
}

fn evict_all(context: Handle) {
    service::settle(context, ServiceRequest { evict: Evict::All, may_wait: true, ..ServiceRequest::default() });
}

/// Gives everything back, waiting for the device if need be. Says whether there was anything.
pub fn empty(context: Handle) -> bool {
    let holds_any = !held_sizes(context).is_empty();
    if holds_any {
        sync::wait_like_a_free(context);
        evict_all(context);
    }
    holds_any
}

/// Gives everything back if that takes no waiting, for a program that asks how much memory is in use.
pub fn empty_if_at_rest(context: Handle) {
    if sync::is_at_rest() && !held_sizes(context).is_empty() {
        evict_all(context);
    }
}

/// Gives everything back after an allocation has failed, and says whether it is worth another try.
///
/// That waits for the device, which the allocation would not have. So a hopeless request is left to fail.
pub fn make_room(backing: Backing, size: u64) -> bool {
    let contexts = sync::contexts();
    let held = contexts.iter().flat_map(|context| held_sizes(*context));
    let gain: u64 = held.map(|size| size.next_multiple_of(LARGE_GRANULE)).sum();
    let is_hopeless = match (backing, driver::memory_info()) {
        (Backing::Plain, Ok((free, _))) => size > free + gain + LARGE_GRANULE,
        // A pool has spare memory that does not count as free.
        (Backing::Pool, Ok((_, total))) => size > total,
        _ => false,
    };
    if is_hopeless && !sync::is_at_rest() {
        return false;
    }
    contexts.into_iter().filter(|context| empty(*context)).count() > 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::memory::block::Layout;

    fn evicted(sizes: &[u64], can_go: impl Fn(Key) -> bool) -> Vec<u64> {
        let (mut quarantine, mut victims) = (Quarantine::default(), Vec::new());
        for (generation, size) in (0..).zip(sizes) {
            quarantine.hold(&Block { generation, layout: Layout::bare(*size), ..Block::default() });
        }
        quarantine.evict(Evict::Excess, can_go, &mut victims);
        victims.iter().map(|key| key.generation).collect()
    }

    #[test]
    fn the_oldest_go_that_can() {
        assert_eq!(evicted(&[1; MOST_BLOCKS + 2], |_| true), [0, 1]);
        assert_eq!(evicted(&[100 << 20; 3], |key| key.generation != 0), [1]);
    }

    #[test]
    fn a_huge_block_does_not_push_the_others_out() {
        assert_eq!(evicted(&[1, 1, 1 << 30], |_| true), [2]);
    }
}
