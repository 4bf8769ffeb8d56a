//! The memory that pointers are looked for in: every mapping that is not the heap's or our own.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::arch::{self, PAGE, Registers, WORD};
use crate::env::locals;
use crate::heap::{fork, table, zones};
use crate::loader::modules::{self, Module};
use crate::sys::arena::ARENA;
use crate::sys::file::File;
use crate::sys::memory::{is_readable, page_start};
use crate::sys::spare_stack;
use crate::thread::context::Context;
use crate::thread::holdings::Holdings;
use crate::thread::{ended, registry};
use crate::{sys, trace};

const PAGES_AT_ONCE: usize = 512;
/// A page is present or swapped. Any other was never written.
const PAGE_IN_USE: u64 = 3 << 62;
/// Without a page map, pages that were never written have to be read too.
const MOST_PAGES_WITHOUT_MAP: usize = 1 << 18;

/// A thread that has yet to start has its argument nowhere else.
pub fn thread_arguments() -> impl Iterator<Item = usize> {
    registry::in_use().map(|thread| thread.launch[1].load(Relaxed))
}

/// What the ending thread holds. The frames of `exit` and our own lie where the program's were, with their stale
/// words in every gap, so only the registers that they saved count. This comes before the last checks, which put
/// blocks in registers. Fails in a forked child that has called no hook, and so has lost nothing.
#[inline(never)]
pub fn of_ending_thread() -> Option<Holdings> {
    let mut words = arch::preserved_registers().to_vec();
    let mut context = Context::enter(Registers::here())?;
    let mut walk = context.stacks.walk(Registers::here());
    let mut live_from = 0;
    while let Some(step) = walk.next() {
        live_from = step.registers.sp;
        let is_exit = step.code.is_ours || modules::by_id(step.code.frame.module).is_some_and(Module::is_libc);
        let Some(caller) = step.caller.filter(|_| is_exit && !step.code.is_signal_return()) else { break };
        let saved = (caller.sp - step.code.saved_bytes()..caller.sp).step_by(WORD);
        words.extend(saved.filter_map(|slot| walk.read(slot)));
    }
    let own = locals::stack();
    Some(Holdings { words, dead: Vec::from_iter(own.contains(&live_from).then_some(own.start..live_from)) })
}

/// Reads through /proc, which reports an unreadable page instead of faulting. A process that has changed its user
/// may open only its `maps`, and asks the kernel about each page before it reads that itself.
pub struct Memory {
    maps: File,
    content: Option<File>,
    page_map: Option<File>,
}

/// A line of /proc/self/maps, if pointers may have been stored there.
fn root_mapping(line: &str) -> Option<Range<usize>> {
    let mut fields = line.split_whitespace();
    let ((start, end), permissions) = (fields.next()?.split_once('-')?, fields.next()?);
    let path = fields.nth(3).unwrap_or_default();
    let is_device = path.starts_with("/dev/") && !path.starts_with("/dev/zero") && !path.starts_with("/dev/shm/");
    let may_be_written = permissions.starts_with("rw") || permissions.starts_with('r') && path.is_empty();
    (may_be_written && !is_device)
        .then_some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

impl Memory {
    pub fn open() -> sys::Result<Self> {
        let open = |path| File::open(path, libc::O_RDONLY);
        Ok(Self {
            maps: open(b"/proc/thread-self/maps")?,
            content: open(b"/proc/thread-self/mem").ok(),
            page_map: open(b"/proc/thread-self/pagemap").ok(),
        })
    }

    /// The pages of a range that were ever written.
    fn pages_in_use(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        (page_start(range.start)..range.end).step_by(PAGES_AT_ONCE * PAGE).flat_map(move |first| {
            let mut entries = vec![0xff; 8 * PAGES_AT_ONCE.min((range.end - first).div_ceil(PAGE))];
            self.page_map.as_ref().map(|page_map| page_map.read_at(&mut entries, (first / PAGE * 8) as u64));
            let in_use = entries
                .as_chunks()
                .0
                .iter()
                .enumerate()
                .filter(|(_, entry)| u64::from_ne_bytes(**entry) & PAGE_IN_USE != 0);
            in_use.map(|(index, _)| first + index * PAGE).collect::<Vec<_>>()
        })
    }

    /// Returns how many bytes there are.
    fn read_page(&self, page: usize, bytes: &mut [u8]) -> usize {
        match &self.content {
            Some(content) => content.read_at(bytes, page as u64).unwrap_or(0),
            None if is_readable(page) => {
                // SAFETY: the kernel has just read the page, and the threads that could unmap it are paused.
                unsafe { bytes.as_mut_ptr().copy_from(page as *const u8, PAGE.min(bytes.len())) };
                PAGE.min(bytes.len())
            }
            None => 0,
        }
    }

    fn scan(&self, range: Range<usize>, is_skipped: &dyn Fn(usize) -> bool, mut visit: impl FnMut(usize, usize)) {
        let mut bytes = vec![0; PAGE];
        for page in self.pages_in_use(range.clone()).filter(|page| !is_skipped(*page)) {
            let length = self.read_page(page, &mut bytes);
            if bytes[..length].iter().fold(0, |any, byte| any | byte) == 0 {
                continue;
            }
            let words = (page..).step_by(WORD).zip(bytes[..length].as_chunks().0);
            words
                .filter(|(address, _)| range.contains(address) && address + WORD <= range.end)
                .for_each(|(address, word)| visit(address, usize::from_ne_bytes(*word)));
        }
    }

    /// Reads blocks for a graph. Most words are small numbers or text, and those outside its extent cost no call.
    pub fn scanner(&self, extent: Range<usize>) -> impl FnMut(Range<usize>, &mut dyn FnMut(usize)) {
        let (lowest, length) = (extent.start, extent.len());
        move |block, visit| {
            self.scan_block(block, |word| {
                if word.wrapping_sub(lowest) < length {
                    visit(word);
                }
            })
        }
    }

    fn scan_block(&self, block: Range<usize>, mut visit: impl FnMut(usize)) {
        let is_plain = block.len() < PAGE || block.len() < PAGES_AT_ONCE * PAGE && !zones::may_be_protected();
        let span = table::heap_span_at(block.start).filter(|span| is_plain && !fork::may_have_holes(span));
        if span.is_some_and(|span| span.holds(block.start, block.len())) {
            let words = (block.start..block.end.saturating_sub(WORD - 1)).step_by(WORD);
            // SAFETY: within a live block, while nothing can be unmapped.
            words.for_each(|address| visit(unsafe { (address as *const usize).read_unaligned() }));
        } else {
            self.scan(block, &|_| false, |_, word| visit(word));
        }
    }

    /// `visit` gets a place and its word. CUDA's blocks, in address order, are searched only if something points to them.
    /// Fails if there is too much to read.
    pub fn scan_roots(
        &self,
        mut dead: Vec<Range<usize>>,
        cuda: &[Range<usize>],
        visit: &mut dyn FnMut(usize, usize),
    ) -> Option<()> {
        let maps = self.maps.read_all().ok()?;
        dead.extend(ended::stacks().into_iter().chain([spare_stack::current()]));
        dead.retain(|stack| !stack.is_empty());
        dead.sort_unstable_by_key(|stack| stack.end);
        let library = modules::all().filter(|module| module.is_ours).map(|module| module.range.clone());
        let ours: Vec<_> = ARENA
            .regions()
            .chain(library)
            .chain(trace::current().into_iter().flat_map(|file| file.mappings()))
            .collect();
        let is_skipped =
            |page: usize| table::heap_span_at(page).is_some() || ours.iter().any(|range| range.contains(&page));
        let is_in_cuda_block = |address: usize| {
            table::is_claimed(address)
                && cuda[..cuda.partition_point(|block| block.start <= address)]
                    .last()
                    .is_some_and(|block| address < block.end)
        };
        let roots: Vec<_> = String::from_utf8_lossy(&maps)
            .lines()
            .filter_map(root_mapping)
            .flat_map(|mapping| without_dead(mapping, &dead))
            .collect();
        let mut pages = roots.iter().flat_map(|root| root.clone().step_by(PAGE)).filter(|page| !is_skipped(*page));
        if self.content.is_none() && pages.nth(MOST_PAGES_WITHOUT_MAP).is_some() {
            return None;
        }
        for root in roots {
            self.scan(root, &is_skipped, |address, word| {
                if !is_in_cuda_block(address) {
                    visit(address, word);
                }
            });
        }
        Some(())
    }
}

/// What is left of a mapping without the dead parts of stacks that end in it. Those are in the order of their ends.
fn without_dead(mapping: Range<usize>, dead: &[Range<usize>]) -> Vec<Range<usize>> {
    let [first, last] = [mapping.start, mapping.end].map(|edge| dead.partition_point(|stack| stack.end <= edge));
    let (mut parts, mut end) = (Vec::new(), mapping.end);
    for stack in dead[first..last].iter().rev() {
        parts.push(stack.end..end);
        end = end.min(stack.start);
    }
    parts.push(mapping.start..end);
    parts.retain(|part| !part.is_empty());
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_stack_counts_only_in_the_mapping_where_it_ends() {
        let dead = [0..150, 170..180, 160..190, 195..300];
        assert_eq!(without_dead(100..200, &dead), [190..200, 150..160]);
    }

    #[test]
    fn code_and_devices_are_no_roots() {
        assert_eq!(root_mapping("1000-3000 rw-p 00000000 00:00 0      [stack]"), Some(0x1000..0x3000));
        assert_eq!(root_mapping("1000-3000 r-xp 00000000 00:00 0"), Some(0x1000..0x3000));
        assert_eq!(root_mapping("1000-3000 r-xp 00000000 fe:00 12  /usr/lib/libc.so.6"), None);
        assert_eq!(root_mapping("1000-3000 rw-s 00000000 00:05 7   /dev/nvidia0"), None);
    }
}
