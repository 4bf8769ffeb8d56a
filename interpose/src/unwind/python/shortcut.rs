//! The quickest way from a ticket to a stack's id, for a thread whose state never moves.
//!
//! From 3.11 on, a frame's position is an address within its code object. So for as long as no code object ends, the
//! positions alone identify the frames, which takes two loads for each.

#![forbid(unsafe_code)]

use cutrace_format::StackId;

use super::calls::MOST_FRAMES;
use super::layout::{Layout, Position};
use super::lifetimes;
use super::memory::Memory;
use crate::arch::vector;
use crate::sys::table::SPREAD;

const INDEX_BITS: u32 = 14;
const ENTRIES: usize = 1 << INDEX_BITS;

pub struct Shortcut {
    /// The place that holds the innermost frame, or the structure that has it at `frame_within`.
    top: usize,
    frame_within: Option<usize>,
    previous: usize,
    position: usize,
    /// A key, its stack, and the index that was read next. A new key takes the place of whichever was there.
    entries: Box<[(u64, StackId, u32); ENTRIES]>,
    last_index: usize,
}

fn index_of(key: u64) -> usize {
    (key >> (u64::BITS - INDEX_BITS)) as usize
}

impl Shortcut {
    pub fn new(state: usize, layout: &Layout) -> Option<Self> {
        let Position::Address { .. } = layout.position_kind else { return None };
        let Layout { frame, frame_within, previous, position, .. } = *layout;
        let entries = vec![(0, 0, 0); ENTRIES].try_into().ok()?;
        Some(Self { top: state + frame, frame_within, previous, position, entries, last_index: 0 })
    }

    #[inline(always)]
    fn key(&self, ticket: u32) -> u64 {
        let memory = Memory::Direct;
        let mut frame = memory.word(self.top, 0);
        if let Some(offset) = self.frame_within {
            frame = memory.word(frame, offset);
        }
        let mut key = (u64::from(lifetimes::all_ends()) << 32 | u64::from(ticket)).wrapping_mul(SPREAD);
        let mut frames_left = MOST_FRAMES;
        while frame != 0 && frames_left != 0 {
            key = (key ^ memory.word(frame, self.position) as u64).wrapping_mul(SPREAD);
            frame = memory.word(frame, self.previous);
            frames_left -= 1;
        }
        key
    }

    #[inline(always)]
    pub fn get(&mut self, ticket: u32) -> Option<StackId> {
        let key = self.key(ticket);
        let (found, stack, next_index) = self.entries[index_of(key)];
        // A training step has thousands of stacks, which leave the cache but come in the same order again.
        vector::prefetch_line(self.entries.as_ptr().wrapping_add(next_index as usize) as usize);
        self.entries[self.last_index % ENTRIES].2 = index_of(key) as u32;
        self.last_index = index_of(key);
        (found == key).then_some(stack)
    }

    /// Remembers the id of the thread's present stack.
    pub fn insert(&mut self, ticket: u32, stack: StackId) {
        let key = self.key(ticket);
        self.entries[index_of(key)] = (key, stack, 0);
    }
}
