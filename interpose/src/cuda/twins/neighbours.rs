//! Whether a kernel that has left a tensor has a bug.
//!
//! Tensors lie side by side, so an overrun of one lands in the next. But a correct kernel may reach one tensor from
//! another's address, if it is told the distance, or if it is given an end pointer or one that counts from one. It is
//! accused only where it cannot have known the way.

#![forbid(unsafe_code)]

use crate::cuda::tensors::table::{Tensor, TensorTable};

const ELEMENT_SIZES: [i64; 5] = [1, 2, 4, 8, 16];

#[derive(Debug, PartialEq, Eq)]
pub enum Intent {
    Accident,
    Unknown,
}

/// What a launch has had to go by.
pub struct Knowledge<'a> {
    pub clock: u64,
    /// The words of its arguments that pointed into an allocation.
    pub pointers: &'a [u64],
    /// Its arguments as 32-bit and as 64-bit integers.
    pub numbers: &'a [i64],
    /// Whether it loads 64-bit integers, which may be distances.
    pub loads_wide_integers: bool,
}

impl Knowledge<'_> {
    /// `address` lies in the pool, outside `origin`, which an argument pointed into.
    pub fn intent(&self, tensors: &TensorTable, origin: &Tensor, address: u64) -> Intent {
        let Some(mut holders) = tensors.holders_since(address, self.clock) else { return Intent::Unknown };
        // A kernel that runs for long can be handed the distance to a tensor that is younger than its launch.
        let neighbour = holders.next().filter(|tensor| tensor.born < self.clock || self.loads_wide_integers);
        match neighbour {
            Some(neighbour) if self.may_mean(origin, &neighbour) => Intent::Unknown,
            _ => Intent::Accident,
        }
    }

    fn may_mean(&self, origin: &Tensor, neighbour: &Tensor) -> bool {
        let has_inner_pointer = self.pointers.iter().any(|pointer| origin.holds(*pointer) && *pointer != origin.start);
        if has_inner_pointer || neighbour.start < origin.start {
            return true;
        }
        // With a pointer of its own to the neighbour, a kernel needs no other way there.
        if self.pointers.iter().any(|pointer| neighbour.holds(*pointer)) {
            return false;
        }
        let distance = (neighbour.start - origin.start) as i64;
        let is_distance = |number: &i64| ELEMENT_SIZES.iter().any(|size| number.checked_mul(*size) == Some(distance));
        self.loads_wide_integers || self.numbers.iter().any(is_distance)
    }
}

#[cfg(test)]
mod tests {
    use super::Intent::{Accident, Unknown};
    use super::*;

    const BEFORE: u64 = 1 << 40;
    const ORIGIN: u64 = BEFORE + 2560;
    const NEXT: u64 = ORIGIN + 2560;
    /// It is allocated after the launch.
    const YOUNGER: u64 = NEXT + 2560;

    fn intent(address: u64, pointers: &[u64], numbers: &[i64], loads_wide_integers: bool) -> Intent {
        let tensor = |start, born| Tensor { start, size: 2560, device: 0, allocated: 0, born, died: None };
        let mut table = TensorTable::new();
        for (start, born) in [(BEFORE, 1), (ORIGIN, 2), (NEXT, 3), (YOUNGER, 11)] {
            table.insert(tensor(start, born), false).unwrap();
        }
        Knowledge { clock: 10, pointers, numbers, loads_wide_integers }.intent(&table, &tensor(ORIGIN, 2), address)
    }

    #[test]
    fn a_kernel_that_cannot_know_its_neighbour_has_strayed() {
        assert_eq!(intent(NEXT, &[ORIGIN], &[1024], false), Accident);
        assert_eq!(intent(NEXT, &[ORIGIN, NEXT], &[640], true), Accident);
        assert_eq!(intent(YOUNGER, &[ORIGIN + 4], &[1280], false), Accident);
        assert_eq!(intent(YOUNGER + 2560, &[ORIGIN], &[], true), Accident);
    }

    #[test]
    fn one_that_may_know_the_way_is_not_accused() {
        assert_eq!(intent(NEXT, &[ORIGIN], &[640], false), Unknown);
        assert_eq!(intent(NEXT, &[ORIGIN], &[], true), Unknown);
        assert_eq!(intent(YOUNGER, &[ORIGIN], &[], true), Unknown);
        assert_eq!(intent(NEXT, &[NEXT - 4], &[], false), Unknown);
        assert_eq!(intent(ORIGIN - 4, &[BEFORE, ORIGIN], &[], false), Unknown);
    }
}
