//! Where straight-line code begins, and where a branch may be put into it without changing a result.
//!
//! The assembler fuses a product with the sums that use it only if no branch stands between them, and a fused
//! sum is rounded differently. A call between two additions may lose their carry. No checkpoint goes there.

use std::collections::{BTreeMap, BTreeSet};

use crate::ptx::{Function, Instruction, Operand, Piece, Statement, SymbolId};

pub struct Seams<'a> {
    /// By statement: whether it may be reached from elsewhere than the one before.
    begins_anew: Vec<bool>,
    /// By statement: the last one, up to itself, before which a branch may stand.
    latest: Vec<usize>,
    /// Straight-line code that goes back to its own label, by its first statement.
    loops: BTreeMap<usize, &'a str>,
}

impl<'a> Seams<'a> {
    pub fn of(function: &Function<'a>, may_fuse: bool) -> Self {
        let begins_anew = beginnings(function);
        let mut latest: Vec<usize> = (0..function.statements.len()).collect();
        // For each register that holds a product, the statement that multiplied.
        let (mut products, mut carry) = (BTreeMap::<SymbolId, usize>::new(), None);
        for ((index, latest), begins_anew) in latest.iter_mut().enumerate().zip(&begins_anew) {
            if *begins_anew {
                (products, carry) = (BTreeMap::new(), None);
            }
            let Some(instruction) = function.instruction(index) else { continue };
            let sources = instruction.sources().iter().flat_map(Operand::symbols);
            let product = sources.filter_map(|source| products.get(&source)).min().copied();
            let result = match instruction.name() {
                "mov" | "neg" => product,
                _ if may_fuse && is_product(instruction) => Some(index),
                "add" | "sub" if is_unrounded(instruction) => {
                    *latest = product.unwrap_or(index);
                    None
                }
                "addc" | "subc" | "madc" => {
                    *latest = carry.unwrap_or(index);
                    None
                }
                _ => None,
            };
            for register in instruction.results() {
                match result {
                    Some(product) => products.insert(register, product),
                    None => products.remove(&register),
                };
            }
            if instruction.has("cc") {
                carry = Some(index);
            }
        }
        Self { loops: loops(function, &begins_anew), begins_anew, latest: close_over(latest) }
    }

    /// The label of the loop that begins at a statement.
    pub fn loop_at(&self, statement: usize) -> Option<&'a str> {
        self.loops.get(&statement).copied()
    }

    pub fn begins_anew(&self, statement: usize) -> bool {
        self.begins_anew.get(statement) == Some(&true)
    }

    pub fn latest(&self, statement: usize) -> usize {
        self.latest.get(statement).copied().unwrap_or(statement)
    }
}

/// The assembler ends its approximations of quotients, roots and powers with a multiplication.
pub fn is_product(instruction: &Instruction) -> bool {
    instruction.name() == "mul" && is_unrounded(instruction) || instruction.has("approx") || instruction.has("full")
}

/// Floating-point arithmetic that leaves the rounding to the assembler.
pub fn is_unrounded(instruction: &Instruction) -> bool {
    instruction.is_floating() && !["rn", "rz", "rm", "rp"].iter().any(|mode| instruction.has(mode))
}

/// Many labels serve only debug information, and nothing branches to them.
pub fn beginnings(function: &Function) -> Vec<bool> {
    let mut named = BTreeSet::new();
    for statement in &function.statements {
        match statement {
            Statement::Directive(text) if text.starts_with(".branchtargets") => named.extend(text.split(' ')),
            Statement::Instruction(branch) if branch.name() == "bra" => {
                let pieces = branch.operands.iter().flat_map(|operand| &operand.0);
                named.extend(pieces.map(|piece| match piece {
                    Piece::Text(label) => *label,
                    Piece::Symbol(id) => {
                        function.symbols.get(*id).and_then(|each| each.variable()).map_or("", |each| each.name)
                    }
                }));
            }
            _ => {}
        }
    }
    let mut has_left = false;
    let begins = |statement: &Statement| {
        let leaves = matches!(statement, Statement::Instruction(instruction) if instruction.may_leave());
        std::mem::replace(&mut has_left, leaves)
            || matches!(statement, Statement::Label(label) if named.contains(label))
    };
    function.statements.iter().map(begins).collect()
}

/// Only those that can be entered in no other way than from above, or by a plain branch to their unique label.
fn loops<'a>(function: &Function<'a>, begins_anew: &[bool]) -> BTreeMap<usize, &'a str> {
    let (mut loops, mut uses, mut start) = (BTreeMap::new(), BTreeMap::new(), None);
    for ((index, statement), begins_anew) in function.statements.iter().enumerate().zip(begins_anew) {
        start = start.filter(|_| !begins_anew);
        match statement {
            Statement::Label(label) => {
                uses.entry(*label).and_modify(|is_unique| *is_unique = false).or_insert(true);
                start = start.or(Some((index, *label)).filter(|_| *begins_anew));
            }
            Statement::Instruction(branch) if branch.name() == "brx" => return BTreeMap::new(),
            Statement::Instruction(branch) if branch.name() == "bra" => {
                let following = function.instruction(index.saturating_add(1));
                let targets = [branch.target(), following.and_then(Instruction::target)];
                loops.extend(start.filter(|(_, label)| targets.contains(&Some(*label))));
            }
            _ => {}
        }
    }
    loops.retain(|_, label| uses.get(label) == Some(&true));
    loops
}

/// From the statement that each is tied to, to the start of the run of overlapping ties that it is in.
fn close_over(mut tied_to: Vec<usize>) -> Vec<usize> {
    let mut earliest = usize::MAX;
    for each in tied_to.iter_mut().rev() {
        earliest = earliest.min(*each);
        *each = earliest;
    }
    let mut seam = 0;
    for (index, each) in tied_to.iter_mut().enumerate() {
        seam = if *each == index { index } else { seam };
        *each = seam;
    }
    tied_to
}
