//! Moves products down past the accesses that stand between them and their first use.
//!
//! That changes no value. It lets a checkpoint stand before such an access without parting a product from its sum.

use std::collections::BTreeSet;

use super::access::accesses;
use super::seams::{beginnings, is_product};
use super::values::CHEAP;
use crate::ptx::{Function, Instruction, Operand, SymbolId};

const MOST_MOVING: usize = 64;

/// The registers that some instructions read and write.
#[derive(Default)]
struct Uses {
    read: BTreeSet<SymbolId>,
    written: BTreeSet<SymbolId>,
}

impl Uses {
    fn add(&mut self, instruction: &Instruction) {
        self.read.extend(instruction.operands.iter().flat_map(Operand::symbols));
        self.written.extend(instruction.results());
    }

    fn must_follow(&self, earlier: &Instruction) -> bool {
        let mut sources = earlier.sources().iter().flat_map(Operand::symbols);
        earlier.results().any(|result| self.read.contains(&result)) || sources.any(|each| self.written.contains(&each))
    }
}

pub fn sink_products(function: &mut Function) {
    // By statement: the one that it is to follow, or itself.
    let mut places: Vec<usize> = (0..function.statements.len()).collect();
    let mut moving: Vec<(usize, &Instruction)> = Vec::new();
    for (index, begins_anew) in beginnings(function).into_iter().enumerate() {
        if begins_anew || moving.len() >= MOST_MOVING || function.instruction(index).is_some_and(may_prevent_fusing) {
            moving.clear();
        }
        let Some(instruction) = function.instruction(index) else { continue };
        let is_moving = |id| moving.iter().any(|(_, each)| each.results().any(|result| result == id));
        let is_copy = matches!(instruction.name(), "mov" | "neg")
            && instruction.sources().iter().flat_map(Operand::symbols).any(is_moving);
        if is_product(instruction) || is_copy {
            moving.push((index, instruction));
        } else if !moving.is_empty() {
            stop_before(instruction, &mut moving);
            if !accesses(instruction, &function.symbols).is_empty() {
                for (statement, _) in &moving {
                    places.get_mut(*statement).into_iter().for_each(|place| *place = index);
                }
            }
        }
    }
    let mut statements: Vec<_> = std::mem::take(&mut function.statements).into_iter().zip(places).enumerate().collect();
    statements.sort_unstable_by_key(|(index, (_, place))| (*place, place != index, *index));
    function.statements = statements.into_iter().map(|(_, (statement, _))| statement).collect();
}

/// The assembler fuses nothing across a fence, a division or an access with a predicate, among others.
/// A product that was moved past one would be fused in the twin alone.
fn may_prevent_fusing(instruction: &Instruction) -> bool {
    let name = instruction.name();
    let is_simple = CHEAP.contains(&name) || matches!(name, "ld" | "st" | "fma" | "abs") || is_product(instruction);
    !is_simple || instruction.guard.is_some()
}

/// Leaves behind those that the instruction must follow, and those that they must follow.
fn stop_before(instruction: &Instruction, moving: &mut Vec<(usize, &Instruction)>) {
    let mut uses = Uses::default();
    uses.add(instruction);
    moving.reverse();
    moving.retain(|(_, earlier)| {
        let stops = uses.must_follow(earlier);
        if stops {
            uses.add(earlier);
        }
        !stops
    });
    moving.reverse();
}
