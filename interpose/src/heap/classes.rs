//! Size classes. A slot is a head zone, the block, and a tail zone that fills the rest.

#![forbid(unsafe_code)]

/// The heap's memory comes in pieces of this size and alignment.
pub const GRANULE: usize = 64 << 10;
pub const HEAD: usize = 8;
const LEAST_TAIL: usize = 8;
/// Larger blocks have larger elements, so their tail grows with them, by up to this.
const MOST_EXTRA_TAIL: usize = 112;
/// Bytes before a span's first block; they count as its head.
pub const LEAD: usize = 64;
pub const LARGEST_ALIGNMENT: usize = 4096;

/// Every multiple of 16 up to 512, then four steps for each doubling.
pub const STRIDES: [usize; CLASSES] = {
    let (mut strides, mut class) = ([32usize; CLASSES], 1);
    while class < CLASSES {
        let below = strides[class - 1];
        strides[class] = below + if below < 512 { 16 } else { 1 << (below.ilog2() - 2) };
        class += 1;
    }
    strides
};
pub const CLASSES: usize = 58;
pub const LARGEST_SMALL: usize = STRIDES[CLASSES - 1] - HEAD - LEAST_TAIL - MOST_EXTRA_TAIL;

const fn slot_bytes(size: usize) -> usize {
    let extra = size / 128 * 16;
    HEAD + size + LEAST_TAIL + if extra < MOST_EXTRA_TAIL { extra } else { MOST_EXTRA_TAIL }
}

/// The class of each size, in steps of 16.
static CLASS_BY_SIZE: [u8; LARGEST_SMALL / 16 + 1] = {
    let (mut classes, mut step, mut class) = ([0; LARGEST_SMALL / 16 + 1], 0, 0);
    while step < classes.len() {
        while STRIDES[class] < slot_bytes(16 * step) {
            class += 1;
        }
        classes[step] = class as u8;
        step += 1;
    }
    classes
};

#[inline(always)]
pub fn class_of(size: usize) -> Option<usize> {
    CLASS_BY_SIZE.get(size.checked_add(15)? / 16).map(|class| usize::from(*class))
}

/// A span's first block is as aligned as its stride, so every block is.
pub fn aligned_class_of(size: usize, alignment: usize) -> Option<usize> {
    (class_of(size)?..CLASSES).find(|class| alignment <= LARGEST_ALIGNMENT && STRIDES[*class].is_multiple_of(alignment))
}

/// How a class's span is cut.
pub struct Shape {
    pub granules: usize,
    pub first_block: usize,
    pub slots: usize,
}

pub fn shape(class: usize) -> Shape {
    let stride = STRIDES[class];
    let first_block = (1 << stride.trailing_zeros()).clamp(LEAD, LARGEST_ALIGNMENT);
    let granules = (first_block + 7 * stride).div_ceil(GRANULE);
    // Room is left after the last slot, for a string's reader to run into.
    Shape { granules, first_block, slots: (granules * GRANULE - first_block - LEAD) / stride }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_has_both_zones_and_little_waste() {
        for size in 0..=LARGEST_SMALL {
            let stride = STRIDES[class_of(size).unwrap()];
            assert!(stride >= HEAD + size + LEAST_TAIL && stride <= 48 + size * 3 / 2, "{size} in {stride}");
        }
        assert_eq!((class_of(LARGEST_SMALL + 1), class_of(usize::MAX)), (None, None));
        const { assert!(LARGEST_SMALL <= u16::MAX as usize) };
    }
}
