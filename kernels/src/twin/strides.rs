//! Addresses that move by the same amount in each turn of a loop without branches.
//!
//! One test of such an address tells how many more turns are safe, so the loop only has to count them down.

use super::values::{Sum, Values, Version};
use crate::ptx::SymbolId;

/// `times * register + constant`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stride {
    pub register: Option<SymbolId>,
    pub times: u32,
    pub constant: i64,
}

/// `values` must have recorded one whole turn. Only sums count: a 32-bit index that is widened may wrap in any turn.
pub fn stride_of(values: &Values, address: Sum) -> Option<Stride> {
    let root = stride_of_term(values, address.root)?;
    match address.step.map_or(Some(Stride::default()), |step| stride_of_term(values, step))? {
        step if step == Stride::default() => Some(root),
        step if root == Stride::default() && address.steps == 1 => Some(step),
        _ => None,
    }
}

fn stride_of_term(values: &Values, term: Version) -> Option<Stride> {
    if values.is_invariant(term) {
        return Some(Stride::default());
    }
    let next = values.sum(values.current(term.symbol));
    let has_invariant_step = next.step.is_none_or(|step| step.statement.is_none() && values.is_invariant(step));
    let stride = Stride { register: next.step.map(|step| step.symbol), times: next.steps, constant: next.offset };
    Some(stride).filter(|_| term.statement.is_none() && next.root == term && has_invariant_step)
}
