//! What the fast paths use of x86-64-v3. A processor without it takes the general path for every call.

use std::arch::asm;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::CACHE_LINE;
use super::intrinsics::*;
use super::steps::cover;

/// The entry points read this.
pub static IS_PRESENT: AtomicBool = AtomicBool::new(false);

/// What glibc calls the instructions, in its `glibc.cpu.hwcaps` tunable.
pub const FEATURE: &str = "AVX2";

/// The bytes in a vector.
pub const WIDTH: usize = 32;

/// Compiles a function for processors that have [`Wide`]. Only there are its methods fast.
macro_rules! for_wide {
    ($function:item) => {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
        $function
    };
}

/// Asks the processor. `is_x86_feature_detected!` asks it a dozen times, and a hypervisor traps each.
pub fn detect() {
    let has_all = |found: u64, bits: &[u32]| bits.iter().all(|bit| found >> bit & 1 == 1);
    // XGETBV and AVX; the kernel saves both halves of a vector; BMI1, AVX2 and BMI2, which never come without LZCNT.
    let is_present = has_all(__cpuid(1).ecx.into(), &[27, 28])
        // SAFETY: the processor has just said that it may be asked.
        && has_all(unsafe { _xgetbv(0) }, &[1, 2])
        && has_all(__cpuid_count(7, 0).ebx.into(), &[3, 5, 8]);
    IS_PRESENT.store(is_present, Relaxed);
}

/// Proof that the processor has the instructions.
#[derive(Clone, Copy)]
pub struct Wide(());

impl Wide {
    pub fn get() -> Option<Self> {
        IS_PRESENT.load(Relaxed).then_some(Self(()))
    }

    /// # Safety
    /// [`get`](Self::get) would give one.
    #[inline(always)]
    pub const unsafe fn assumed() -> Self {
        Self(())
    }

    /// # Safety
    /// The `length` bytes at `start` are writable, and there are at least [`WIDTH`] and a multiple of 8.
    #[inline(always)]
    pub unsafe fn fill(self, start: usize, length: usize, word: u64) {
        // SAFETY: no step passes the end.
        unsafe {
            // Hidden, or the compiler would turn the loop into a call of memset.
            let mut bytes = _mm_set1_epi64x(word as i64);
            asm!("/* {} */", inout(xmm_reg) bytes, options(pure, nomem, nostack, preserves_flags));
            let bytes = _mm256_broadcastsi128_si256(bytes);
            cover::<WIDTH>(
                length,
                #[inline(always)]
                |offset| ((start + offset) as *mut __m256i).write_unaligned(bytes),
            );
        }
    }

    /// # Safety
    /// The `length` bytes at `start` are readable, and there are at least [`WIDTH`] and a multiple of 8.
    #[inline(always)]
    pub unsafe fn is_filled(self, start: usize, length: usize, word: u64) -> bool {
        // SAFETY: no step passes the end.
        unsafe {
            let (bytes, mut changed) = (_mm256_set1_epi64x(word as i64), _mm256_setzero_si256());
            cover::<WIDTH>(
                length,
                #[inline(always)]
                |offset| {
                    let found = ((start + offset) as *const __m256i).read_unaligned();
                    changed = _mm256_or_si256(changed, _mm256_xor_si256(found, bytes));
                },
            );
            _mm256_testz_si256(changed, changed) != 0
        }
    }

    /// How many of the last bytes before `end` repeat `word`, up to [`WIDTH`].
    ///
    /// # Safety
    /// That many are readable.
    #[inline(always)]
    pub unsafe fn count_back(self, end: usize, word: u64) -> usize {
        // SAFETY: it reads only the vector before `end`, and `self` proves the instructions.
        unsafe {
            let found = ((end - WIDTH) as *const __m256i).read_unaligned();
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(found, _mm256_set1_epi64x(word as i64))).leading_ones() as usize
        }
    }

    /// Asks for the lines of a range, which is about to be written.
    pub fn prefetch_for_writing(self, range: Range<usize>) {
        for line in range.step_by(CACHE_LINE) {
            // SAFETY: a hint, which never faults.
            unsafe { asm!("prefetchw [{}]", in(reg) line, options(nostack, nomem, preserves_flags)) };
        }
    }

    /// Adds the word at `index` of `words` to a CRC.
    ///
    /// # Safety
    /// That word is readable.
    #[inline(always)]
    pub unsafe fn digest(self, sum: u64, words: usize, index: usize) -> u64 {
        let mut sum = sum as usize;
        // SAFETY: it reads only that word. Assembly, so that it is one instruction in any function.
        unsafe {
            #[cfg(target_arch = "x86")]
            asm!(
                "crc32 {sum}, dword ptr [{words} + 4 * {index}]",
                sum = inout(reg) sum, words = in(reg) words, index = in(reg) index,
                options(nostack, readonly, preserves_flags),
            );
            #[cfg(target_arch = "x86_64")]
            asm!(
                "crc32 {sum}, qword ptr [{words} + 8 * {index}]",
                sum = inout(reg) sum, words = in(reg) words, index = in(reg) index,
                options(nostack, readonly, preserves_flags),
            );
        }
        sum as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_standard_library() {
        detect();
        assert_eq!(Wide::get().is_some(), is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2"));
    }

    #[test]
    fn fills_and_checks_exactly_the_range() {
        detect();
        let Some(wide) = Wide::get() else { return };
        const WORD: u64 = 0x0e0d_0c0b_0a09_0807;
        for length in (WIDTH..400).step_by(8) {
            let mut bytes = [0u8; 402];
            let start = bytes.as_mut_ptr() as usize + 1;
            // SAFETY: the range lies inside `bytes`.
            unsafe {
                wide.fill(start, length, WORD);
                assert!(wide.is_filled(start, length, WORD));
                assert_eq!((*((start - 1) as *const u8), *((start + length) as *const u8)), (0, 0));
                for index in 0..length {
                    *((start + index) as *mut u8) ^= 1;
                    assert!(!wide.is_filled(start, length, WORD));
                    assert_eq!(wide.count_back(start + length, WORD), WIDTH.min(length - 1 - index));
                    *((start + index) as *mut u8) ^= 1;
                }
            }
        }
    }
}
