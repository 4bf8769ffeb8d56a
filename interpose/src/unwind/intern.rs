//! Gives each stack a small id. Stacks form a prefix tree, outermost frame first, that takes no lock.
//!
//! A node's children hang in a binary tree that branches on their frames' hash bits. Unlike a hash table,
//! that never has to grow, and touches only as many pages as it has nodes.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use cutrace_format::StackId;
use cutrace_format::record::{Caveat, Frame, Record};

use crate::env::{STACK_BITS, caveats};
use crate::sys::table::mix;
use crate::sys::zeroed::{Lasting, Zeroable};

const CAPACITY: u32 = 1 << STACK_BITS;
const PAGE_NODES: usize = 4096;
/// A node keeps its frame's module above the address.
const MODULE_SHIFT: u32 = u64::BITS - u16::BITS;

/// What a new node is for, and the id up to which it may have one.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Claim {
    WholeStack = CAPACITY / 2,
    ShortStack = CAPACITY / 32 * 27,
    /// These come late, when imports and compilers may have used the rest.
    CudaCall = CAPACITY / 32 * 31,
    /// A single frame.
    Site = CAPACITY,
}

struct Node {
    frame: AtomicU64,
    parent: AtomicU32,
    first_child: AtomicU32,
    siblings: [AtomicU32; 2],
}

// SAFETY: only integers.
unsafe impl Zeroable for Node {}

static PAGES: [Lasting<[Node; PAGE_NODES]>; CAPACITY as usize / PAGE_NODES] = [const { Lasting::empty() }; _];
static LAST_ID: AtomicU32 = AtomicU32::new(0);
/// A bit for each stack that the current trace defines. Apart from the nodes, they stay in the cache.
static LOGGED: [AtomicU64; CAPACITY as usize / 64] = [const { AtomicU64::new(0) }; _];

#[inline]
fn node(id: StackId) -> Option<&'static Node> {
    let page = PAGES.get(id as usize / PAGE_NODES)?.get_or_make()?;
    Some(&page[id as usize % PAGE_NODES])
}

fn pack(frame: Frame) -> u64 {
    u64::from(frame.module) << MODULE_SHIFT | frame.address & ((1 << MODULE_SHIFT) - 1)
}

impl Node {
    fn frame(&self) -> Frame {
        let packed = self.frame.load(Relaxed);
        Frame { module: (packed >> MODULE_SHIFT) as u16, address: packed & ((1 << MODULE_SHIFT) - 1) }
    }
}

/// The stack of `frame` called from `parent`, or `None` if that is new and the claim's ids are used up.
pub fn child(claim: Claim, parent: StackId, frame: Frame) -> Option<StackId> {
    let packed = pack(frame);
    let (mut link, mut path, mut unlinked) = (&node(parent)?.first_child, mix(packed, 0), None);
    loop {
        let mut id = link.load(Acquire);
        if id == 0 {
            let new = unlinked.or_else(|| new_node(claim, parent, packed))?;
            match link.compare_exchange(0, new, AcqRel, Acquire) {
                Ok(_) => return Some(new),
                Err(winner) => (id, unlinked) = (winner, Some(new)),
            }
        }
        let found = node(id)?;
        if found.frame.load(Relaxed) == packed {
            return Some(id);
        }
        path = path.rotate_right(1);
        link = &found.siblings[path as usize & 1];
    }
}

fn new_node(claim: Claim, parent: StackId, packed: u64) -> Option<StackId> {
    let Ok(last) = LAST_ID.fetch_update(Relaxed, Relaxed, |last| (last + 1 < claim as u32).then_some(last + 1)) else {
        caveats::note(Caveat::TooManyStacks);
        return None;
    };
    let new = node(last + 1)?;
    new.frame.store(packed, Relaxed);
    new.parent.store(parent, Relaxed);
    Some(last + 1)
}

/// Stacks that are new from now on have higher ids.
pub fn last_id() -> StackId {
    LAST_ID.load(Relaxed)
}

/// A stack's nodes, innermost first.
fn nodes(id: StackId) -> impl Iterator<Item = (StackId, &'static Node)> {
    let found = |id| (id != 0).then(|| node(id)).flatten().map(|node| (id, node));
    std::iter::successors(found(id), move |(_, node)| found(node.parent.load(Relaxed)))
}

/// Innermost first.
pub fn frames(id: StackId) -> Vec<Frame> {
    nodes(id).map(|(_, node)| node.frame()).collect()
}

/// The frame that has so many inside it.
pub fn frame_at(id: StackId, depth: usize) -> Option<Frame> {
    nodes(id).nth(depth).map(|(_, node)| node.frame())
}

pub fn hash_of_innermost(id: StackId, frames: usize) -> u64 {
    nodes(id).take(frames).fold(0, |hash, (_, node)| mix(hash, node.frame.load(Relaxed)))
}

fn logged_bit(id: StackId) -> (&'static AtomicU64, u64) {
    (&LOGGED[id as usize / 64 % LOGGED.len()], 1 << (id % 64))
}

fn is_logged(id: StackId) -> bool {
    let (word, bit) = logged_bit(id);
    word.load(Relaxed) & bit != 0
}

/// For a forked child, whose trace defines nothing yet.
pub fn forget_logged() {
    LOGGED[..=last_id() as usize / 64].iter().for_each(|word| word.store(0, Relaxed));
}

/// Gives `append` the record that defines this stack, unless the current trace has had it.
#[inline]
pub fn log(id: StackId, append: fn(&Record)) {
    if !is_logged(id) {
        log_missing(id, append);
    }
}

#[cold]
fn log_missing(id: StackId, append: fn(&Record)) {
    let missing: Vec<_> = nodes(id).take_while(|(id, _)| !is_logged(*id)).collect();
    let Some((_, outermost)) = missing.last() else { return };
    let parent = outermost.parent.load(Relaxed);
    let link = |(id, node): &(StackId, &Node)| (id.wrapping_sub(node.parent.load(Relaxed)) as i32, node.frame());
    append(&Record::Stacks { parent, chain: missing.iter().rev().map(link).collect() });
    missing.iter().map(|(id, _)| logged_bit(*id)).for_each(|(word, bit)| _ = word.fetch_or(bit, Relaxed));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_agree_on_ids_and_get_their_frames_back() {
        let frame = |address| Frame { module: 9, address };
        let intern_all = || {
            (1..500)
                .map(|leaf| child(Claim::Site, child(Claim::Site, 0, frame(leaf % 7)).unwrap(), frame(leaf)).unwrap())
                .collect::<Vec<_>>()
        };
        let (one, other) = std::thread::scope(|scope| {
            let other = scope.spawn(intern_all);
            (intern_all(), other.join().unwrap())
        });
        assert_eq!(one, other);
        assert_eq!(frames(one[99]), [frame(100), frame(2)]);
    }
}
