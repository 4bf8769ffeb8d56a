//! Hints that make scattered accesses to a lot of memory cheaper. None changes a result.

const HUGE_PAGE: usize = 2 << 20;

/// Starts to load what `pointer` points to, and does not wait for it.
#[inline(always)]
pub(super) fn prefetch<T>(pointer: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it faults on no address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(pointer.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = pointer;
}

/// Appends copies of `item`. A vector that has to grow moves to huge pages, which spare most page table walks.
pub(super) fn extend_on_huge_pages<T: Clone>(items: &mut Vec<T>, count: usize, item: T) {
    if items.len() + count > items.capacity() {
        let mut larger = Vec::<T>::with_capacity(3 * items.len() + count);
        let (start, bytes) = (larger.as_mut_ptr().cast::<libc::c_void>(), larger.capacity() * size_of::<T>());
        let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        if bytes >= skipped + HUGE_PAGE {
            let length = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: the range lies within the vector's allocation, and this advice leaves its content alone.
            unsafe { libc::madvise(start.wrapping_byte_add(skipped), length, libc::MADV_HUGEPAGE) };
        }
        larger.append(items);
        *items = larger;
    }
    items.resize(items.len() + count, item);
}
