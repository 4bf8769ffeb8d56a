//! Chooses what each access is compared with, and which bounds each call must pass on.

use std::collections::{BTreeMap, BTreeSet};

use super::access::{Access, Size, accesses};
use super::origin::{Knowledge, Origin, Pointer};
use super::trace::Trace;
use crate::protocol::{ArgumentWord, Candidates};
use crate::ptx::{Function, Operand, Piece, Space, Statement, SymbolId};

/// Each takes four registers.
pub const CACHES: usize = 3;
const MOST_PASSED: usize = 8;
const MOST_ROUNDS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bounds {
    /// The launch passes them.
    Argument(Candidates),
    /// The caller passes them.
    Passed(ArgumentWord),
    Object(SymbolId),
    AllShared,
    /// Those of the block that was last looked up.
    Cache(usize),
}

pub enum Verdict {
    /// A constant offset within an object.
    Safe,
    Check(Bounds),
    Unchecked,
}

/// For each device function, the words of its arguments that come with bounds.
pub type Needs<'a> = BTreeMap<&'a str, BTreeSet<ArgumentWord>>;

pub struct Analysis<'f> {
    pub function: &'f Function<'f>,
    pub trace: Trace<'f>,
    /// The registers in which pointers of unknown origin first appear. They take the caches in turn.
    sources: BTreeMap<SymbolId, usize>,
}

impl<'f> Analysis<'f> {
    pub fn of(function: &'f Function<'f>) -> Self {
        let mut analysis = Self { function, trace: Trace::of(function), sources: BTreeMap::new() };
        for access in all_accesses(function).filter(|access| access.space != Space::Shared) {
            let (source, next) = (analysis.trace.symbol(access.base).source(), analysis.sources.len());
            analysis.sources.entry(source.unwrap_or(access.base)).or_insert(next % CACHES);
        }
        analysis
    }

    /// The bounds that follow from a register's origin.
    pub fn of_origin(&self, register: SymbolId) -> Option<Bounds> {
        let known = self.trace.symbol(register);
        match known.origin()? {
            Origin::Argument(words) if self.function.is_kernel => Some(Bounds::Argument(words)),
            Origin::Argument([word, same]) => Some(Bounds::Passed(word)).filter(|_| word == same),
            Origin::Object(id) => {
                let variable = self.function.symbols.get(id)?.variable()?;
                let may_start_before = self.is_rounded(register) && variable.alignment < 16;
                Some(Bounds::Object(id)).filter(|_| !may_start_before && (variable.bytes > 0 || variable.is_extern))
            }
            Origin::Parameter(_) => None,
        }
    }

    /// Whether it may be the word around an object's last byte, of which only the first byte counts.
    pub fn may_round_up(&self, access: &Access, emulates_byte_atomics: bool) -> bool {
        let is_rounded =
            self.is_rounded(access.base) && access.offset == 0 && matches!(access.size, Size::Fixed(..=16));
        is_rounded || access.size == Size::Fixed(4) && (access.is_atomic || emulates_byte_atomics && !access.writes)
    }

    fn is_rounded(&self, register: SymbolId) -> bool {
        matches!(self.trace.symbol(register), Knowledge::Pointer(Pointer { is_rounded: true, .. }))
    }

    pub fn verdict(&self, access: &Access, passed: &BTreeSet<ArgumentWord>) -> Verdict {
        let is_global = |space| matches!(space, Space::Global | Space::Constant | Space::Generic);
        let fits = |bounds: &Bounds| match bounds {
            Bounds::Object(id) => {
                self.function.symbols.get(*id).and_then(|symbol| symbol.variable()).is_some_and(|object| {
                    [Space::Generic, object.space].contains(&access.space)
                        || is_global(object.space) && is_global(access.space)
                })
            }
            Bounds::Passed(word) => passed.contains(word) && access.space != Space::Cluster,
            _ => is_global(access.space),
        };
        match self.of_origin(access.base).filter(fits) {
            Some(Bounds::Object(id)) if self.is_within(access, id) == Some(true) => Verdict::Safe,
            Some(bounds) => Verdict::Check(bounds),
            None if access.space == Space::Shared => Verdict::Check(Bounds::AllShared),
            None if is_global(access.space) => {
                let source = self.trace.symbol(access.base).source().unwrap_or(access.base);
                Verdict::Check(Bounds::Cache(self.sources.get(&source).copied().unwrap_or(0)))
            }
            None => Verdict::Unchecked,
        }
    }

    fn is_within(&self, access: &Access, object: SymbolId) -> Option<bool> {
        let known = self.trace.symbol(access.base).plus_constant(access.offset);
        let (Knowledge::Pointer(pointer), Size::Fixed(size)) = (known, access.size) else { return None };
        let end = u64::try_from(pointer.offset?).ok()?.checked_add(size.into())?;
        Some(end <= self.function.symbols.get(object)?.variable()?.bytes)
    }

    /// The register that the call at a statement passes in a word of its arguments.
    pub fn passed_register(&self, call: usize, word: ArgumentWord) -> Option<SymbolId> {
        let arguments = self.function.instruction(call)?.arguments()?;
        let [Piece::Symbol(argument)] = *arguments.members().nth(word.parameter as usize)? else { return None };
        if self.function.symbols.register(argument).is_some() {
            return Some(argument);
        }
        let target = Some((argument, word.offset.into()));
        for statement in self.function.statements.get(..call)?.iter().rev() {
            match statement {
                Statement::Instruction(store) if store.operands.first().and_then(Operand::address) == target => {
                    let is_plain = store.guard.is_none() && store.type_bytes() == Some(8);
                    return store.operands.get(1)?.symbol().filter(|_| is_plain);
                }
                Statement::Label(_) => break,
                Statement::Instruction(other) if other.may_leave() => break,
                _ => {}
            }
        }
        None
    }
}

fn all_accesses<'f>(function: &'f Function) -> impl Iterator<Item = Access> + 'f {
    function.instructions().flat_map(|(_, instruction)| accesses(instruction, &function.symbols)).flatten()
}

/// A function needs bounds for the pointers that it uses, and for those that it passes to one that needs them.
pub fn needs<'f>(analyses: &[Analysis<'f>]) -> Needs<'f> {
    let functions = || analyses.iter().rev().filter(|analysis| !analysis.function.is_kernel);
    let mut needs = Needs::new();
    let add = |needs: &mut Needs<'f>, analysis: &Analysis<'f>, registers: Vec<SymbolId>| {
        let words = needs.entry(analysis.function.name).or_default();
        let before = words.len();
        for register in registers {
            if let Some(Bounds::Passed(word)) = analysis.of_origin(register).filter(|_| words.len() < MOST_PASSED) {
                words.insert(word);
            }
        }
        words.len() > before
    };
    for analysis in functions() {
        add(&mut needs, analysis, all_accesses(analysis.function).map(|access| access.base).collect());
    }
    for _ in 0..MOST_ROUNDS {
        let mut has_grown = false;
        for analysis in functions() {
            let mut registers = Vec::new();
            for (index, call) in analysis.function.instructions() {
                let wanted = call.callee().and_then(|callee| needs.get(analysis.function.symbols.name(callee)));
                registers
                    .extend(wanted.into_iter().flatten().filter_map(|word| analysis.passed_register(index, *word)));
            }
            has_grown |= add(&mut needs, analysis, registers);
        }
        if !has_grown {
            break;
        }
    }
    needs
}
