//! Follows values through a function. A register has one description, which covers all its assignments:
//! compilers assign most registers once, so that loses little.

use super::origin::{Knowledge, Origin, Pointer};
use crate::protocol::ArgumentWord;
use crate::ptx::{Function, Instruction, Meaning, Operand, Piece, Space, SymbolId, Value, number};

const MOST_ROUNDS: usize = 40;
const THREAD_NUMBERS: [&str; 5] = ["%tid.", "%ntid.", "%ctaid.", "%nctaid.", "%laneid"];

pub fn is_thread_number(name: &str) -> bool {
    THREAD_NUMBERS.iter().any(|stem| name.starts_with(stem))
}

pub struct Trace<'f> {
    function: &'f Function<'f>,
    /// By symbol.
    known: Vec<Knowledge>,
}

impl<'f> Trace<'f> {
    pub fn of(function: &'f Function<'f>) -> Self {
        let known = function.symbols.iter().map(|(id, symbol)| match symbol.meaning {
            Meaning::Own(_) | Meaning::Outer(_) => Knowledge::pointer_to(Origin::Object(id)),
            Meaning::Parameter(index, variable) if variable.space == Space::Parameter => {
                Knowledge::pointer_to(Origin::Parameter(index as u32))
            }
            Meaning::Register(_) => Knowledge::Unset,
            _ => Knowledge::Foreign(id),
        });
        let mut trace = Self { function, known: known.collect() };
        if !(0..MOST_ROUNDS).any(|_| trace.is_settled_after_a_round()) {
            trace.known = function.symbols.iter().map(|(id, _)| Knowledge::Foreign(id)).collect();
        }
        trace
    }

    pub fn symbol(&self, id: SymbolId) -> Knowledge {
        self.known.get(id.0).copied().unwrap_or(Knowledge::Foreign(id))
    }

    fn is_settled_after_a_round(&mut self) -> bool {
        let (function, mut is_settled) = (self.function, true);
        for (_, instruction) in function.instructions() {
            for (position, result) in instruction.results().enumerate() {
                if function.symbols.register(result).is_none_or(|register| register.bytes < 4) {
                    continue;
                }
                let before = self.symbol(result);
                let after = before.either(self.result(instruction, position, result), result);
                if let Some(known) = self.known.get_mut(result.0).filter(|_| after != before) {
                    (*known, is_settled) = (after, false);
                }
            }
        }
        is_settled
    }

    fn operand(&self, operand: &Operand, here: SymbolId) -> Knowledge {
        let is_narrow = |id| self.function.symbols.register(id).is_some_and(|register| register.bytes < 4);
        let known = |id| if is_narrow(id) { Knowledge::Integer } else { self.symbol(id) };
        match (operand.offset_symbol(), operand.value(), operand.0.as_slice()) {
            (Some((id, offset)), ..) => known(id).plus_constant(offset),
            (_, Some(Value::Symbol(id)), _) => known(id),
            (_, Some(Value::Number(_)), _) => Knowledge::Plain,
            (.., [Piece::Text(name)]) if is_thread_number(name) || number(name).is_some() => Knowledge::Plain,
            _ => operand.symbols().fold(Knowledge::Integer, |sum, id| sum.plus(known(id).scaled(here), here)),
        }
    }

    /// The value of `here`, which is the instruction's result at `position`.
    fn result(&self, instruction: &Instruction, position: usize, here: SymbolId) -> Knowledge {
        let is_wide = self.function.symbols.register(here).is_some_and(|register| register.bytes >= 8);
        let unknown = if is_wide { Knowledge::Opaque(here) } else { Knowledge::Integer };
        if let Some(address) = instruction.sources().iter().find(|operand| operand.is_address()) {
            return match instruction.type_bytes() {
                Some(8..) => self.argument(instruction, address, position).unwrap_or(unknown),
                _ => Knowledge::Integer,
            };
        }
        let source = |index: usize| instruction.sources().get(index).map_or(unknown, |each| self.operand(each, here));
        let scaled = |count: usize| {
            let sources = instruction.sources().iter().take(count);
            sources.fold(Knowledge::Plain, |sum, each| sum.plus(self.operand(each, here).scaled(here), here))
        };
        let constant = if let Some(Value::Number(number)) = instruction.value(2) { Some(number) } else { None };
        let is_whole = |operand: &Operand| operand.members().count() == 1;
        match (instruction.name(), constant) {
            ("mov", _) if instruction.operands.iter().all(is_whole) => source(0),
            ("selp" | "slct", _) => source(0).either(source(1), here),
            _ if instruction.is_floating() => unknown,
            ("cvta", _) => source(0).as_address(here),
            ("cvt", _) => match source(0) {
                pointer @ Knowledge::Pointer(_) => pointer,
                other => other.scaled(here),
            },
            ("add", Some(number)) => source(0).plus_constant(number),
            ("add" | "or" | "xor", _) => source(0).plus(source(1), here),
            ("sub", _) => self.difference(source(0), source(1), here),
            ("neg" | "not", _) => self.difference(Knowledge::Plain, source(0), here),
            ("mad" | "mad24", _) => scaled(2).plus(source(2), here),
            ("and", Some(0..0x1000)) => Knowledge::Integer,
            ("and", Some(mask)) if (mask as i32) < 0 && (mask < 0 || !is_wide) => match source(0) {
                Knowledge::Pointer(pointer) => {
                    let is_rounded = pointer.is_rounded || mask as i32 >= -16;
                    Knowledge::Pointer(Pointer { offset: None, is_rounded, ..pointer })
                }
                other => other,
            },
            ("mul" | "mul24" | "shl" | "shr" | "div" | "rem" | "abs" | "bfe", _) => scaled(2),
            _ => scaled(usize::MAX).plus(unknown, here),
        }
    }

    fn difference(&self, from: Knowledge, taken: Knowledge, here: SymbolId) -> Knowledge {
        match taken {
            _ if from == Knowledge::Unset => Knowledge::Unset,
            Knowledge::Pointer(pointer) if from.origin() == Some(pointer.origin) => Knowledge::Integer,
            // A caller may have passed the address of an object.
            Knowledge::Words(_) if !self.function.is_kernel => Knowledge::Foreign(here),
            _ => from.plus(taken.scaled(here), here),
        }
    }

    /// What a load gives if it reads the function's own parameters.
    fn argument(&self, load: &Instruction, address: &Operand, position: usize) -> Option<Knowledge> {
        let is_plain = load.name() == "ld" && !load.operands.first()?.0.contains(&Piece::Text("_"));
        let (base, offset) = address.address().filter(|_| is_plain && load.space() == Space::Parameter)?;
        let (parameter, offset) = match self.symbol(base).plus_constant(offset) {
            Knowledge::Pointer(Pointer { origin: Origin::Parameter(parameter), offset, .. }) => (parameter, offset?),
            Knowledge::Unset => return Some(Knowledge::Unset),
            _ => return None,
        };
        let offset = u32::try_from(offset).ok()?.checked_add((position as u32).checked_mul(8)?)?;
        let (variable, _) = self.function.parameters.get(parameter as usize)?;
        let words = [ArgumentWord { parameter, offset }; 2];
        let known =
            if variable.is_pointer { Knowledge::pointer_to(Origin::Argument(words)) } else { Knowledge::Words(words) };
        Some(known).filter(|_| u64::from(offset).saturating_add(8) <= variable.bytes)
    }
}
