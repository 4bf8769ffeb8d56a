//! Moves the pages of a large block instead of copying them.

use super::granules::Granules;
use super::span::Span;
use super::{pages, table};
use crate::sys::memory;

/// Moves a direct span's pages to the start of `to`, and leaves zeros behind. If the kernel will not, the span
/// keeps its content and `to` is given up.
pub fn move_pages(span: &Span, to: Granules) -> Option<Granules> {
    let from = span.memory.get();
    // Not unmapping the old range needs equal lengths; a second step then resizes, and leaves one mapping.
    // SAFETY: the span's memory stays mapped, and Rust holds no reference into it.
    let Ok(moved) = (unsafe { memory::remap(from.clone(), from.len(), libc::MREMAP_DONTUNMAP, 0) }) else {
        pages::unmap(to);
        return None;
    };
    let moved = moved..moved + from.len();
    // SAFETY: nobody else knows of `moved`, and `to` is ours to replace.
    if unsafe { memory::remap(moved.clone(), to.len(), libc::MREMAP_FIXED, to.start()) }.is_ok() {
        return Some(to);
    }
    // SAFETY: a failed move leaves its source mapped, and that is as long as the span's memory.
    unsafe {
        (from.start as *mut u8).copy_from_nonoverlapping(moved.start as *const u8, from.len());
        memory::unmap(moved);
    }
    // It may have unmapped its target, though, and another thread may have those addresses by now.
    table::assign(to.range(), None);
    None
}
