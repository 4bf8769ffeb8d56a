//! Freed blocks that are held back, so that their addresses still mean them.

use std::collections::VecDeque;

use super::block::{Backing, Block, Key};
use crate::cuda::types::Handle;
use crate::cuda::zones::plan::ServiceRequest;
use crate::cuda::zones::service;
use crate::cuda::{state, sync};

const MOST_BYTES: u64 = 256 << 20;
const MOST_BLOCKS: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Evict {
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
        while let Some((key, weight)) =
            self.blocks.get(index).copied().filter(|_| evict == Evict::All || self.exceeds(1))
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

/// The device memory that a context holds back.
pub fn held_bytes(context: Handle) -> u64 {
    let sum = state::with(|state| {
        let (context, table) = state.parts(context)?;
        let blocks = context.held.keys().chain(context.held_on_streams.keys()).filter_map(|key| table.get(key));
        Some(blocks.filter(|block| block.backing != Backing::Pinned).map(|block| block.layout.padded).sum())
    });
    sum.unwrap_or(0)
}

fn holds_any(context: Handle) -> bool {
    state::with(|state| {
        state.context(context).and_then(|known| known.held.keys().chain(known.held_on_streams.keys()).next())
    })
    .is_some()
}

/// Gives everything back, waiting for the device if need be. Says whether there was anything.
pub fn empty(context: Handle) -> bool {
    holds_any(context) && {
        sync::wait_like_a_free(context);
        service::settle(context, ServiceRequest { evict: Evict::All, ..ServiceRequest::default() });
        true
    }
}

/// Gives everything back if that takes no waiting, for a program that asks how much memory is in use.
pub fn empty_if_idle(context: Handle) {
    if sync::is_idle(context) && holds_any(context) {
        service::settle(context, ServiceRequest { evict: Evict::All, ..ServiceRequest::default() });
    }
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
