//! The library that writes dumps, libcudadebugger, uses blocks that it has freed when a second fault follows the dump
//! (seen in driver 580), and crashes on our fill. So its `free` is pointed at one that lets small blocks wait intact.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::arch::{PAGE, WORD};
use crate::heap::table;
use crate::loader::dynamic::Version;
use crate::loader::modules;
use crate::sys::memory::{self, Mapping, is_writable, page_start};

const LARGEST_DELAYED: usize = 4096;
const MOST_WAITING: usize = 1 << 20;
/// A library's bindings lie near the start of its data.
const SEARCHED_BYTES: usize = 4 << 20;

/// In a mapping of its own, where the leak search finds the blocks.
static WAITING: OnceLock<Option<Mapping>> = OnceLock::new();
static FREES: AtomicUsize = AtomicUsize::new(0);

/// When a dump begins. The driver loads the library only then.
pub fn delay_its_frees() {
    modules::rescan();
    let ours = modules::all().find(|module| module.is_ours);
    let free = ours.and_then(|module| module.image.dynamic()?.address(c"free", Version::Current));
    let writer = modules::all().find(|module| module.is_loaded() && module.file_name().starts_with(b"libcudadebugger"));
    let (Some(free), Some(writer)) = (free, writer) else { return };
    WAITING.get_or_init(|| Mapping::scratch(MOST_WAITING * WORD).ok());
    for pages in writer.image.pages() {
        let Some(data) = writer.image.segment_at(pages.start + PAGE - 1, libc::PF_W) else { continue };
        let searched = data.start.next_multiple_of(WORD)..data.end.min(data.start + SEARCHED_BYTES) - WORD;
        for address in searched.step_by(WORD) {
            // SAFETY: an aligned word of a loaded library's data. Its code is running on this thread.
            let word = unsafe { AtomicUsize::from_ptr(address as *mut usize) };
            if word.load(Relaxed) == free {
                rebind(word);
            }
        }
    }
}

fn rebind(binding: &AtomicUsize) {
    let address = binding.as_ptr() as usize;
    let (page, was_writable) = (page_start(address)..page_start(address) + PAGE, is_writable(address));
    // SAFETY: the page only gains a permission.
    if was_writable || unsafe { memory::protect(page.clone(), memory::READ_WRITE) }.is_ok() {
        binding.store(free_later as *const () as usize, Relaxed);
        if !was_writable {
            // SAFETY: it was read-only data, so nothing needs to write to it.
            let _ = unsafe { memory::protect(page, libc::PROT_READ) };
        }
    }
}

/// # Safety
/// As for `free`.
unsafe extern "C" fn free_later(mut block: usize) {
    let slot = table::span_at(block).and_then(|span| span.slot_at(block));
    if let Some(Some(waiting)) = WAITING.get()
        && slot.is_some_and(|slot| slot.size() <= LARGEST_DELAYED)
    {
        let index = FREES.fetch_add(1, Relaxed) % MOST_WAITING;
        // SAFETY: the mapping has `MOST_WAITING` words, which are used only here.
        block = unsafe { AtomicUsize::from_ptr((waiting.start() as *mut usize).add(index)) }.swap(block, Relaxed);
    }
    // SAFETY: it is null, or a block that this or an earlier caller has given up, and that is freed only here.
    unsafe { libc::free(block as *mut libc::c_void) };
}
