//! SSE2 loops for zones and strings, which any x86-64 can run, and any i386 that Rust supports. They take few branches, because block sizes are hard to predict.

use std::arch::asm;

use super::PAGE;
use super::intrinsics::*;
use super::steps::cover;

/// # Safety
/// The `length` bytes at `start` are writable, and there are at least 16 and a multiple of 8.
#[inline(always)]
pub unsafe fn fill(start: usize, length: usize, word: u64) {
    // SAFETY: no step passes the end. Assembly, or the compiler would turn the loop into a call of memset.
    cover::<16>(length, |offset| unsafe {
        asm!("movups [{} + {}], {}", in(reg) start, in(reg) offset, in(xmm_reg) _mm_set1_epi64x(word as i64), options(nostack, preserves_flags));
    });
}

/// # Safety
/// The `length` bytes at `start` are readable, and there are at least 16 and a multiple of 8.
#[inline(always)]
pub unsafe fn is_filled(start: usize, length: usize, word: u64) -> bool {
    // SAFETY: no step passes the end.
    unsafe {
        let mut same = _mm_set1_epi8(-1);
        cover::<16>(length, |offset| {
            same = _mm_and_si128(
                same,
                _mm_cmpeq_epi8(_mm_loadu_si128((start + offset) as *const __m128i), _mm_set1_epi64x(word as i64)),
            )
        });
        _mm_movemask_epi8(same) == 0xffff
    }
}

/// Asks for the ends and the middle of a range to be brought into the cache.
#[inline(always)]
pub fn prefetch(start: usize, length: usize) {
    [start, start + length / 2, start + length - 1].into_iter().for_each(prefetch_line);
}

#[inline(always)]
pub fn prefetch_line(address: usize) {
    // SAFETY: a hint, which never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) };
}

/// Copies up to 32 bytes as `memmove` would. Returns false, having done nothing, for more.
///
/// # Safety
/// As for `memmove`.
#[inline(always)]
pub unsafe fn move_short(to: usize, from: usize, length: usize) -> bool {
    /// Copies the first and the last `T`, which may overlap.
    #[inline(always)]
    unsafe fn ends<T>(to: usize, from: usize, length: usize) {
        let last = length - size_of::<T>();
        // SAFETY: both lie within `length`.
        unsafe {
            let (head, tail) = ((from as *const T).read_unaligned(), ((from + last) as *const T).read_unaligned());
            (to as *mut T).write_unaligned(head);
            ((to + last) as *mut T).write_unaligned(tail);
        }
    }
    // SAFETY: each arm's type is no longer than `length`.
    unsafe {
        match length {
            33.. => return false,
            16.. => ends::<__m128i>(to, from, length),
            8.. => ends::<u64>(to, from, length),
            4.. => ends::<u32>(to, from, length),
            2.. => ends::<u16>(to, from, length),
            1 => ends::<u8>(to, from, length),
            0 => {}
        }
    }
    true
}

/// Compares up to 32 bytes as `memcmp` would, and gives `None` for more.
///
/// glibc compares those by masked loads, each of which costs hundreds of cycles if it reaches into a guard page.
///
/// # Safety
/// As for `memcmp`.
#[inline(always)]
pub unsafe fn compare_short(left: usize, right: usize, length: usize) -> Option<i32> {
    /// A bit for each byte that differs in the first and the last `BYTES`, which may overlap.
    #[inline(always)]
    unsafe fn differing<const BYTES: usize>(left: usize, right: usize, length: usize) -> u32 {
        // SAFETY: both ends lie within `length`.
        let load = |address: usize| unsafe {
            let mut bytes = [0; 16];
            bytes[..BYTES].copy_from_slice(&(address as *const [u8; BYTES]).read_unaligned());
            std::mem::transmute::<[u8; 16], __m128i>(bytes)
        };
        // SAFETY: every processor that the library runs on has SSE2.
        let same = |offset| unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(load(left + offset), load(right + offset))) };
        let [first, last] = [same(0), same(length - BYTES)].map(|same| u32::from(!same as u16));
        first | last << (length - BYTES)
    }
    // SAFETY: each arm's width is no longer than `length`, and a bit stands for a byte within that.
    unsafe {
        let differences = match length {
            33.. => return None,
            16.. => differing::<16>(left, right, length),
            8.. => differing::<8>(left, right, length),
            4.. => differing::<4>(left, right, length),
            2.. => differing::<2>(left, right, length),
            1 => 1,
            0 => 0,
        };
        if differences == 0 {
            return Some(0);
        }
        let byte = |start: usize| i32::from(*((start + differences.trailing_zeros() as usize) as *const u8));
        Some(byte(left) - byte(right))
    }
}

/// The index of the first byte where two strings differ or end, or `limit` if that comes first.
///
/// # Safety
/// As for `strncmp`. Like libc's, it reads further, but never into another page.
#[inline(always)]
pub unsafe fn common_prefix(left: usize, right: usize, limit: usize) -> usize {
    let mut index = 0;
    while index < limit {
        let (left, right) = (left.wrapping_add(index), right.wrapping_add(index));
        if left % PAGE > PAGE - 16 || right % PAGE > PAGE - 16 {
            // SAFETY: both strings reach this far.
            let (one, other) = unsafe { (*(left as *const u8), *(right as *const u8)) };
            if one != other || one == 0 {
                return index;
            }
            index += 1;
            continue;
        }
        let (one, other): (__m128i, __m128i);
        // SAFETY: both loads stay in pages that hold a byte of their string. They are assembly because
        // Rust may not read past an object.
        let stops = unsafe {
            asm!(
                "movups {one}, [{left}]", "movups {other}, [{right}]",
                left = in(reg) left, right = in(reg) right, one = out(xmm_reg) one, other = out(xmm_reg) other,
                options(nostack, readonly, preserves_flags),
            );
            _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_min_epu8(_mm_cmpeq_epi8(one, other), one), _mm_setzero_si128()))
        };
        if stops != 0 {
            return limit.min(index + stops.trailing_zeros() as usize);
        }
        index += 16;
    }
    limit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_and_checks_exactly_the_range() {
        const WORD: u64 = 0x0e0d_0c0b_0a09_0807;
        for length in (16..200).step_by(8) {
            let mut bytes = [0u8; 202];
            let start = bytes.as_mut_ptr() as usize + 1;
            // SAFETY: the range lies inside `bytes`.
            unsafe {
                fill(start, length, WORD);
                assert!(is_filled(start, length, WORD));
                assert_eq!((*((start - 1) as *const u8), *((start + length) as *const u8)), (0, 0));
                for changed in (start..start + length).map(|address| address as *mut u8) {
                    *changed ^= 1;
                    assert!(!is_filled(start, length, WORD));
                    *changed ^= 1;
                }
            }
        }
    }

    #[test]
    fn a_short_comparison_gives_the_first_difference() {
        // SAFETY: no length passes the arrays.
        let compare = |left: &[u8; 40], right: &[u8; 40], length| unsafe {
            compare_short(left.as_ptr() as usize, right.as_ptr() as usize, length)
        };
        let left = [5; 40];
        for first in 0..40 {
            let mut right = left;
            right[first..].fill(0);
            right[first] = 205;
            for length in 0..=32 {
                let difference = if first < length { 200 } else { 0 };
                assert_eq!(compare(&left, &right, length), Some(-difference));
                assert_eq!(compare(&right, &left, length), Some(difference));
            }
            assert_eq!(compare(&left, &right, 33), None);
        }
    }

    #[test]
    fn finds_where_strings_part() {
        let (long, other) = (
            c"a prefix that is longer than one vector, then this",
            c"a prefix that is longer than one vector, then that",
        );
        // SAFETY: all are C strings.
        let common = |left: &std::ffi::CStr, right: &std::ffi::CStr, limit| unsafe {
            common_prefix(left.as_ptr() as usize, right.as_ptr() as usize, limit)
        };
        assert_eq!(common(long, other, usize::MAX), 48);
        assert_eq!(common(long, long, usize::MAX), 50);
        assert_eq!(common(long, other, 20), 20);
        assert_eq!(common(long, c"", 20), 0);
    }
}
