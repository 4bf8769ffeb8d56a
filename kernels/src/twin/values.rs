//! The values of registers along straight-line code: how early each could be computed, and which differ by constants.

use std::collections::{BTreeMap, BTreeSet};

use super::trace::is_thread_number;
use crate::ptx::{Function, Instruction, Meaning, Operand, Piece, Space, SymbolId, Value};

/// Longer chains of arithmetic are not moved up, since their results would take registers for too long.
const DEEPEST: usize = 12;
pub const CHEAP: [&str; 19] = [
    "mov", "add", "sub", "mul", "mad", "shl", "shr", "and", "or", "xor", "not", "neg", "cvt", "cvta", "selp", "setp",
    "min", "max", "bfe",
];

/// A register as one statement left it, or as it was when the straight-line code began.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub symbol: SymbolId,
    pub statement: Option<usize>,
}

/// `root + steps * step + offset`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sum {
    pub root: Version,
    pub step: Option<Version>,
    pub steps: u32,
    pub offset: i64,
}

/// A statement that may be repeated at an earlier place.
struct Repeatable {
    sources: Vec<Version>,
    earliest: usize,
    depth: usize,
    sum: Option<Sum>,
}

#[derive(Default)]
pub struct Values {
    latest: BTreeMap<SymbolId, usize>,
    repeatable: BTreeMap<usize, Repeatable>,
}

impl Values {
    pub fn start_anew(&mut self) {
        self.latest.clear();
    }

    pub fn current(&self, symbol: SymbolId) -> Version {
        Version { symbol, statement: self.latest.get(&symbol).copied() }
    }

    fn definition(&self, version: Version) -> Option<&Repeatable> {
        self.repeatable.get(&version.statement?)
    }

    /// The first statement before which the value can be had.
    pub fn earliest(&self, version: Version) -> usize {
        let after_its_own = version.statement.map_or(0, |statement| statement.saturating_add(1));
        self.definition(version).map_or(after_its_own, |definition| definition.earliest)
    }

    /// Whether it would be the same if the straight-line code so far ran again.
    pub fn is_invariant(&self, version: Version) -> bool {
        let statements = self.slice(0, vec![version]);
        let mut inputs = statements.iter().flat_map(|statement| self.sources(*statement)).chain([&version]);
        let is_fixed = |input: &Version| match input.statement {
            Some(statement) => self.repeatable.contains_key(&statement),
            None => !self.latest.contains_key(&input.symbol),
        };
        inputs.all(is_fixed)
    }

    pub fn sum(&self, version: Version) -> Sum {
        let sum = self.definition(version).and_then(|definition| definition.sum);
        sum.unwrap_or(Sum { root: version, step: None, steps: 0, offset: 0 })
    }

    pub fn sources(&self, statement: usize) -> &[Version] {
        self.repeatable.get(&statement).map_or(&[], |definition| &definition.sources)
    }

    /// The statements from `place` on that must be repeated there to have some values.
    pub fn slice(&self, place: usize, mut wanted: Vec<Version>) -> BTreeSet<usize> {
        let mut statements = BTreeSet::new();
        while let Some(version) = wanted.pop() {
            if let Some(statement) = version.statement.filter(|each| *each >= place && statements.insert(*each)) {
                wanted.extend(self.sources(statement));
            }
        }
        statements
    }

    pub fn record(&mut self, function: &Function, statement: usize, instruction: &Instruction) {
        if is_repeatable(function, instruction) {
            let symbols = instruction.sources().iter().flat_map(Operand::symbols);
            let sources: Vec<_> = symbols.map(|symbol| self.current(symbol)).collect();
            let depths = sources.iter().filter_map(|source| self.definition(*source)).map(|each| each.depth);
            let depth = depths.max().unwrap_or(0).saturating_add(1);
            let earliest = sources.iter().map(|source| self.earliest(*source)).max().unwrap_or(0);
            let sum = self.sum_of(instruction);
            // Adding a constant costs nothing, however long the chain.
            let depth = if sum.is_some_and(|sum| sum.step.is_none()) { depth.saturating_sub(1) } else { depth };
            if depth <= DEEPEST {
                self.repeatable.insert(statement, Repeatable { sources, earliest, depth, sum });
            }
        }
        self.latest.extend(instruction.results().map(|result| (result, statement)));
    }

    fn sum_of(&self, instruction: &Instruction) -> Option<Sum> {
        let first = self.sum(self.current(instruction.operands.get(1)?.symbol()?));
        match (instruction.name(), instruction.value(2)) {
            ("mov", _) => Some(first),
            ("cvta", _) if instruction.has("global") => Some(first),
            ("add", _) if instruction.has("sat") => None,
            ("add", Some(Value::Number(number))) => Some(Sum { offset: first.offset.checked_add(number)?, ..first }),
            ("add", Some(Value::Symbol(second))) => {
                let step = Some(self.current(second)).filter(|step| first.step.is_none_or(|known| known == *step))?;
                Some(Sum { step: Some(step), steps: first.steps.checked_add(1)?, ..first })
            }
            _ => None,
        }
    }
}

/// Whether it is cheap, and gives the same result wherever its sources have the same values.
fn is_repeatable(function: &Function, instruction: &Instruction) -> bool {
    let result = instruction.operands.first().and_then(Operand::symbol).and_then(|id| function.symbols.register(id));
    if instruction.guard.is_some() || result.is_none_or(|register| register.lanes != 1) {
        return false;
    }
    if instruction.name() == "ld" {
        let base = instruction.operands.get(1).and_then(Operand::address).and_then(|(id, _)| function.symbols.get(id));
        let is_own = base.is_some_and(|symbol| matches!(symbol.meaning, Meaning::Parameter(..)));
        return is_own && instruction.space() == Space::Parameter;
    }
    let is_steady = |piece: &Piece| match piece {
        Piece::Text(text) => !text.starts_with('%') || is_thread_number(text),
        Piece::Symbol(id) => function.symbols.get(*id).is_some_and(|symbol| match symbol.meaning {
            Meaning::Passed(variable) => variable.space == Space::Register,
            _ => true,
        }),
    };
    let is_plain = CHEAP.contains(&instruction.name()) && !instruction.is_floating() && !instruction.has("cc");
    is_plain && instruction.sources().iter().flat_map(|operand| &operand.0).all(is_steady)
}
