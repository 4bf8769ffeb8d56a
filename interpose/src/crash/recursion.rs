//! Recognises a used-up stack, and folds its recursion.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use cutrace_format::finding::Recursion;
use cutrace_format::record::Frame;

use super::fault::Fault;
use crate::arch::{PAGE, RED_ZONE, Registers, WORD};
use crate::env::{identity, locals};
use crate::sys::{self, memory};
use crate::thread::context::Context;
use crate::unwind::walked::MOST_FRAMES;

/// A frame this large may step over the guard page and fault anywhere within itself.
const LARGE_FRAME: usize = 1 << 20;
/// Stack probes, the JVM's for one, touch this far ahead.
const PROBE_DISTANCE: usize = 16 * PAGE;
const MOST_DISTINCT_FRAMES: usize = 4096;
const FEWEST_REPEATS: u64 = 3;
/// A frame belongs to the cycle if it repeats at least this part as often as the most frequent one.
const RARE: u64 = 50;

pub fn is_exhaustion(fault: &Fault) -> bool {
    let (Some(address), libc::SIGSEGV) = (fault.address(), fault.signal()) else { return false };
    let (sp, own) = (fault.registers().sp, locals::stack());
    let is_in_frame = address >= sp.saturating_sub(RED_ZONE + 8)
        && (address < sp.saturating_add(LARGE_FRAME)
            || sp < own.end && address < own.end && address.saturating_add(LARGE_FRAME) > own.start);
    let is_probe = (sp.saturating_sub(PROBE_DISTANCE)..sp).contains(&address)
        && own.contains(&sp)
        && address.saturating_add(PROBE_DISTANCE) > own.start;
    is_probe && !memory::is_writable(address)
        || is_in_frame && ![sp, sp.wrapping_sub(RED_ZONE.max(WORD))].into_iter().all(memory::is_writable)
}

/// Each distinct frame once, innermost first, and the ones among them that repeat.
fn fold_frames(frames: impl Iterator<Item = Frame>) -> (Vec<Frame>, Recursion) {
    let (mut order, mut counts, mut depth) = (Vec::new(), BTreeMap::new(), 0);
    for frame in frames {
        depth += 1;
        if let Some(count) = counts.get_mut(&frame) {
            *count += 1;
        } else if order.len() < MOST_DISTINCT_FRAMES {
            counts.insert(frame, 1u64);
            order.push(frame);
        }
    }
    let threshold = FEWEST_REPEATS.max(counts.values().max().unwrap_or(&0) / RARE);
    let cycle = order.iter().copied().filter(|frame| counts[frame] >= threshold).take(MOST_FRAMES).collect();
    order.truncate(MOST_FRAMES);
    (order, Recursion { cycle, depth, stack_limit: 0 })
}

pub fn fold(context: &mut Context, from: Registers) -> (Vec<Frame>, Recursion) {
    let (stack, recursion) = fold_frames(context.stacks.interrupted_frames(from, usize::MAX));
    let own = locals::stack();
    let limit =
        if own.end == identity::main_stack_top() { sys::limit(libc::RLIMIT_STACK) } else { Some(own.len() + PAGE) };
    (stack, Recursion { stack_limit: limit.unwrap_or(own.end.saturating_sub(from.sp)) as u64, ..recursion })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folds_an_irregular_recursion_without_its_leaves_or_its_callers() {
        let frame = |address| Frame { module: 1, address };
        let recursion = (0..3000).map(|index| if index % 7 == 0 { 12 } else { 10 + index % 2 });
        let (stack, folded) = fold_frames([1, 2, 2, 2].into_iter().chain(recursion).chain([20, 21]).map(frame));
        assert_eq!(stack, [1, 2, 12, 11, 10, 20, 21].map(frame));
        assert_eq!((folded.cycle, folded.depth), ([12, 11, 10].map(frame).to_vec(), 3006));
    }
}
