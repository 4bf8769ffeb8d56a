//! How the vector loops go over a range.

#![forbid(unsafe_code)]

/// Visits the offsets of steps of `WIDTH` that cover `length` bytes, overlapping instead of passing the end. It
/// takes few branches, because block sizes are hard to predict. There are at least `WIDTH` bytes.
#[inline(always)]
pub fn cover<const WIDTH: usize>(length: usize, mut step: impl FnMut(usize)) {
    let last = length - WIDTH;
    if length <= 4 * WIDTH {
        let second = last.min(WIDTH);
        return [0, second, last - second, last].into_iter().for_each(step);
    }
    let (mut offset, last_four) = (0, length - 4 * WIDTH);
    while offset < last_four {
        (0..4).for_each(|index| step(offset + index * WIDTH));
        offset += 4 * WIDTH;
    }
    (0..4).for_each(|index| step(last_four + index * WIDTH));
}
