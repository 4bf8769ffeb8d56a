//! Whether what a twin saw is a bug, and which object it is about.
//!
//! The device judges by a table that may be ahead of it or behind it, and that lists only the memory that cutrace
//! knows. So the host looks again, at the blocks as they were at the launch, and accuses only with proof.

#![forbid(unsafe_code)]

use cutrace_format::extension::{Extension, SourceLine};
use cutrace_format::finding::{Access, Detail, Detection, Finding, Kind, Launch, Object, Outcome, Region};
use cutrace_format::options::OnError;
use cutrace_kernels::{self as kernels, Frame, Landing, Stray};

use super::calls;
use super::neighbours::{Intent, Knowledge};
use super::strays::CheckedLaunch;
use crate::cuda::host::{fingerprint, frames, options};
use crate::cuda::memory::block::{Backing, Block};
use crate::cuda::memory::mappings;
use crate::cuda::memory::table::BlockTable;
use crate::cuda::site::caveat;
use crate::cuda::tensors::{self, table::Tensor};
use crate::cuda::types::POINTER_MEMORY_TYPE;
use crate::cuda::{driver, state};
use crate::env::caveats;
use crate::sys::memory::is_readable;

/// Within this many bytes of a block lies only memory of the same allocator.
const NEAR: u64 = 4 << 20;
const WRONGLY_SKIPPED: &str = "--on-error clamp skipped accesses that went from a block, by an offset, into other valid \
    memory. The results may be wrong: run without it, or with --check-launches none.";

pub fn judge(stray: &Stray, launch: &CheckedLaunch) -> Option<(Finding, Vec<Extension>)> {
    let twin = &launch.twin.twin;
    let CheckedLaunch { grid, block, number, .. } = *launch;
    let mut finding = Finding {
        access: Some(if twin.sites().get(stray.site)?.writes { Access::Write } else { Access::Read }),
        address: Some(stray.address),
        size: Some(stray.size.into()),
        stack: frames(launch.origin.stack()),
        detection: Detection::Device,
        outcome: if options().on_error == OnError::Clamp { Outcome::Clamped } else { Outcome::Ran },
        details: vec![Detail::Launch(Launch { kernel: launch.twin.name.to_vec(), grid, block, number })],
        ..Finding::default()
    };
    let mut extensions = vec![in_kernel(twin.frames(stray.site), Some(stray.thread), Some(stray.block))];
    let moment = Moment { clock: launch.clock, timeline: launch.origin.timeline(), pointers: &launch.pointers };
    let object = if let Landing::Outside { object, offset, size } = stray.landing {
        let declared = twin.objects().get(object)?;
        let region = match declared.region {
            kernels::Region::Shared => Some("shared"),
            kernels::Region::Local => Some("local"),
            kernels::Region::Variable => None,
        };
        extensions.extend(region.map(|name| Extension::Region(name.into())));
        let has_name = declared.region != kernels::Region::Local && !declared.name.is_empty();
        let (start, name) = (stray.address.wrapping_sub(offset as u64), has_name.then(|| declared.name.clone().into()));
        Object { region: Region::Device, start, size, name, ..Object::default() }
    } else if stray.landing == Landing::OutsidePiece {
        overrun_tensor(stray, launch, &moment)?.object()
    } else {
        let victim = state::with(|state| moment.victim(&state.table, stray))?;
        if stray.landing == Landing::Unlisted && may_be_valid(stray, &moment) {
            if finding.outcome == Outcome::Clamped {
                caveat(WRONGLY_SKIPPED);
            }
            return None;
        }
        finding.details.push(Detail::Fingerprint(fingerprint(victim.allocated)));
        let freed = victim.freed.filter(|_| moment.finds_freed(&victim));
        finding.kind = if freed.is_some() { Kind::UseAfterFree } else { finding.kind };
        Object { freed: freed.map(frames).unwrap_or_default(), ..victim.object() }
    };
    if finding.kind != Kind::UseAfterFree && (stray.address.wrapping_sub(object.start) as i64) < 0 {
        finding.kind = Kind::Underflow;
    }
    finding.object = Some(object);
    Some((finding, extensions))
}

/// The tensor that an access has left, if that is surely a bug.
fn overrun_tensor(stray: &Stray, launch: &CheckedLaunch, moment: &Moment) -> Option<Tensor> {
    let origin = stray.origin.as_ref()?;
    let landing = if origin.contains(&stray.address) { origin.end } else { stray.address };
    let CheckedLaunch { clock, pointers, numbers, twin, .. } = launch;
    let knowledge =
        Knowledge { clock: *clock, pointers, numbers, loads_wide_integers: twin.twin.loads_wide_integers() };
    let judged = state::with(|state| {
        let tensor = state.tensors.holder_at(origin.start, *clock)?;
        let intent =
            tensors::is_accounted_for(state, landing).then(|| knowledge.intent(&state.tensors, &tensor, landing));
        Some((tensor, intent))
    });
    match judged {
        Some((tensor, Some(Intent::Accident))) => Some(tensor),
        Some((tensor, None)) => Some(tensor).filter(|_| !may_be_valid(stray, moment)),
        None | Some((_, Some(Intent::Unknown))) => {
            let kernel = String::from_utf8_lossy(&twin.name);
            caveats::note_event(&format!(
                "Kernel {kernel:.80} reached from one tensor into another, which may be on purpose; --unpool tells."
            ));
            None
        }
    }
}

pub fn in_kernel(frames: Vec<Frame>, thread: Option<[u32; 3]>, block: Option<[u32; 3]>) -> Extension {
    let line = |Frame { function, file, line, column, .. }| {
        let language = if file.ends_with(".py") { "python" } else { "" };
        SourceLine { language: language.into(), function: function.into(), file: file.into(), line, column }
    };
    Extension::InKernel { lines: frames.into_iter().map(line).collect(), thread, block }
}

/// Whether memory that the table did not list is the program's all the same.
fn may_be_valid(stray: &Stray, moment: &Moment) -> bool {
    // An access that starts in its block strays with its end.
    let starts_inside = stray.origin.as_ref().is_some_and(|origin| origin.contains(&stray.address));
    let address = if starts_inside { stray.address + u64::from(stray.size) - 1 } else { stray.address };
    let known = state::with(|state| {
        let was_block = |block: &Block| moment.knows(block) && !moment.finds_freed(block) && holds(block, address);
        if mappings::contains(state, address) || state.table.iter().chain(state.table.released()).any(was_block) {
            return Some(true);
        }
        state.table.holding(address).map(|_| false)
    });
    // The driver forgets a graph's allocation when the graph frees it. Those lie far from other blocks.
    let is_far = stray.origin.as_ref().is_none_or(|origin| address.abs_diff(origin.end) > NEAR);
    known.unwrap_or_else(|| {
        is_readable(address as usize)
            || driver::pointer_attribute(POINTER_MEMORY_TYPE, address).is_ok()
            || is_far && calls::graphs_have_allocated()
    })
}

fn holds(block: &Block, address: u64) -> bool {
    address.wrapping_sub(block.start()) < block.size
}

/// The blocks as a launch found them.
struct Moment<'a> {
    clock: u64,
    timeline: Option<usize>,
    pointers: &'a [u64],
}

impl Moment<'_> {
    fn knows(&self, block: &Block) -> bool {
        block.backing != Backing::Spacer && block.generation < self.clock
    }

    /// A block that went without quarantine has no time of its free, and is given the benefit of the doubt.
    fn finds_freed(&self, block: &Block) -> bool {
        block.freed.is_some() && block.generation < block.since.clock && block.since.clock < self.clock
    }

    /// The block that the access was meant for, if it is a bug.
    fn victim(&self, table: &BlockTable, stray: &Stray) -> Option<Block> {
        let all = || table.iter().chain(table.released());
        let blocks = || all().filter(|block| self.knows(block));
        let (first, last) = (stray.address, stray.address.saturating_add(u64::from(stray.size.max(1)) - 1));
        let newest_at = |address| blocks().filter(|block| holds(block, address)).max_by_key(|block| block.generation);
        if newest_at(first)
            .is_some_and(|block| holds(block, last) && !self.finds_freed(block) && self.lasted(table, block))
        {
            return None;
        }
        let origin = stray
            .origin
            .as_ref()
            .and_then(|origin| newest_at(origin.start).filter(|block| block.start() == origin.start));
        // A pointer that lies between two blocks, such as one that counts from one, may have been taken for the other's.
        let is_given =
            |block: &&Block| self.pointers.iter().any(|pointer| pointer.wrapping_sub(block.start()) <= block.size);
        if let Some(origin) = origin.filter(|block| stray.landing == Landing::Unlisted || is_given(block)) {
            return Some(origin.clone());
        }
        // A kernel that runs for long can be handed a block that is younger than its launch.
        let is_handed = |block: &Block| {
            let is_later_in_stream = block.backing == Backing::Pool && block.since.timeline == self.timeline;
            block.generation > self.clock && holds(block, first) && !is_later_in_stream
        };
        if stray.landing == Landing::Unlisted || all().any(is_handed) {
            return None;
        }
        let distance =
            |block: &Block| block.start().saturating_sub(last).max(first.saturating_sub(block.start() + block.size));
        let near = blocks().filter(|block| distance(block) <= NEAR && self.lasted(table, block));
        near.min_by_key(|block| (distance(block), !block.generation)).cloned()
    }

    /// Whether no block from before the launch has taken this one's place.
    fn lasted(&self, table: &BlockTable, block: &Block) -> bool {
        let overlaps = |other: &Block| other.base < block.allocation_end() && block.base < other.allocation_end();
        let replaces = |other: &Block| other.generation > block.generation && self.knows(other) && overlaps(other);
        table.get(block.key()).is_some() || !table.iter().chain(table.released()).any(replaces)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::memory::block::{Layout, Point};

    const BASE: u64 = 1 << 40;
    const NEXT: u64 = BASE + 2048;
    const LAUNCH: u64 = 100;

    fn block(base: u64, generation: u64, freed: Option<u64>) -> Block {
        let since = Point { timeline: None, clock: freed.unwrap_or(generation) };
        Block {
            base,
            size: 400,
            layout: Layout::with_apron(400, 2048),
            generation,
            since,
            freed: freed.map(|_| 1),
            ..Block::default()
        }
    }

    /// The generation of the block that is blamed. A later block replaces an earlier one at its address.
    fn blamed(blocks: &[Block], address: u64, landing: Landing, pointer: Option<u64>) -> Option<u64> {
        let mut table = BlockTable::new();
        blocks.iter().for_each(|block| table.insert(block.clone()));
        let origin = pointer.map(|_| BASE..BASE + 400);
        let stray =
            Stray { clock: LAUNCH, tag: 1, site: 0, address, size: 4, thread: [0; 3], block: [0; 3], landing, origin };
        let moment = Moment { clock: LAUNCH, timeline: Some(1), pointers: pointer.as_slice() };
        moment.victim(&table, &stray).map(|block| block.generation)
    }

    #[test]
    fn the_argument_is_blamed_and_not_the_block_next_to_the_access() {
        let blocks = [block(BASE, 1, None), block(NEXT, 2, None)];
        assert_eq!(blamed(&blocks, NEXT + 400, Landing::Margin, Some(BASE)), Some(1));
        assert_eq!(blamed(&blocks, NEXT + 400, Landing::Margin, Some(NEXT - 4)), Some(2));
        assert_eq!(blamed(&blocks, NEXT - 4, Landing::Margin, None), Some(2));
        assert_eq!(blamed(&blocks, BASE + 398, Landing::Margin, None), Some(1));
    }

    #[test]
    fn a_stale_table_accuses_nobody() {
        assert_eq!(blamed(&[block(BASE, 1, Some(2))], BASE, Landing::Freed, None), Some(1));
        assert_eq!(blamed(&[block(BASE, 1, Some(2)), block(BASE, 3, None)], BASE, Landing::Freed, None), None);
        assert_eq!(blamed(&[block(BASE, 1, Some(2)), block(BASE, LAUNCH + 1, None)], BASE, Landing::Freed, None), None);
        assert_eq!(blamed(&[block(BASE, 1, Some(LAUNCH + 1))], BASE, Landing::Freed, None), None);
    }

    #[test]
    fn a_block_that_has_gone_since_the_launch_is_still_named() {
        let blocks = [block(BASE, 1, Some(LAUNCH + 1)), block(BASE, LAUNCH + 2, None)];
        assert_eq!(blamed(&blocks, BASE + 400, Landing::Margin, Some(BASE)), Some(1));
        assert_eq!(blamed(&blocks, BASE + (1 << 30), Landing::Unlisted, Some(BASE)), Some(1));
        assert_eq!(blamed(&blocks, BASE + (1 << 30), Landing::Unlisted, None), None);
    }
}
