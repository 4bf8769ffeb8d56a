//! The text of the original's instructions, changed where a twin needs it.

use super::body::{BOUNDS, CONTEXT, Writer};
use super::output::emit;
use super::seams::is_unrounded;
use crate::ptx::{Guard, Instruction, Meaning, Piece, SymbolId, Variable};

impl Writer<'_, '_> {
    pub fn instruction(&mut self, index: usize, instruction: &Instruction) {
        let symbols = &self.function.symbols;
        let names =
            instruction.operands.iter().flat_map(|operand| operand.symbols()).map(|id| symbols.name(id).to_owned());
        let Some(wanted) = instruction.callee().and_then(|callee| self.whole.needs.get(symbols.name(callee))) else {
            return self.print(instruction, names, "");
        };
        self.load_context(true);
        let mut extra = CONTEXT.map(|part| format!("%cutrace_{part}")).to_vec();
        for (number, word) in wanted.iter().enumerate() {
            let register = self.analysis.passed_register(index, *word);
            self.load_bounds(register.and_then(|register| self.analysis.of_origin(register)));
            for (part, kind) in BOUNDS {
                let name = format!("%cutrace_call{index}_{number}_{part}");
                emit!(self.declarations, ".reg {kind} {name};");
                emit!(self.text, "mov{kind} {name}, %cutrace_{part};");
                extra.push(name);
            }
        }
        self.print(instruction, names, &extra.join(", "));
    }

    pub fn unless_skipped(&mut self, index: usize, instruction: &Instruction) {
        let guard = match instruction.guard {
            Some(Guard { predicate, is_negated }) => {
                let operation = if is_negated { "mov" } else { "not" };
                emit!(self.text, "{operation}.pred %cutrace_p, {};", self.function.symbols.name(predicate));
                emit!(self.text, "or.pred %cutrace_p, %cutrace_p, %cutrace_skip{index};");
                "@!%cutrace_p".into()
            }
            None => format!("@!%cutrace_skip{index}"),
        };
        self.text += &format!("{guard} ");
        self.instruction(index, &Instruction { guard: None, ..instruction.clone() });
        for result in instruction.results() {
            if let Some(Variable { lanes: 1, bytes: bytes @ (2 | 4 | 8), .. }) = self.function.symbols.register(result)
            {
                let name = self.function.symbols.name(result);
                emit!(self.text, "@%cutrace_skip{index} mov.b{} {name}, 0;", bytes.saturating_mul(8));
            }
        }
    }

    /// `names` stand for the operands' symbols, in order. `extra` is added to a call's arguments.
    pub fn print(&mut self, instruction: &Instruction, mut names: impl Iterator<Item = String>, extra: &str) {
        let mut operands = Vec::new();
        for operand in &instruction.operands {
            let mut piece = |piece: &Piece| match piece {
                Piece::Symbol(_) => names.next().unwrap_or_default(),
                Piece::Text(text) => (*text).to_owned(),
            };
            let mut text: String = operand.0.iter().map(&mut piece).collect();
            // A variable's name may be followed by an offset, but the register that replaces it may not.
            if let Some((id, offset)) =
                operand.offset_symbol().filter(|(id, _)| operand.0.len() > 1 && self.is_bound(*id))
            {
                emit!(self.text, "add.s64 %cutrace_x, {}, {offset};", self.function.symbols.name(id));
                text = "%cutrace_x".into();
            }
            operands.push(text);
        }
        if !extra.is_empty() {
            let own = instruction.arguments().and_then(|_| operands.pop()).unwrap_or_default();
            let own = own.trim_matches(['(', ')']);
            operands.push(format!("({own}{}{extra})", if own.is_empty() { "" } else { ", " }));
        }
        let guard = instruction.guard.map(|guard| {
            format!("@{}{} ", if guard.is_negated { "!" } else { "" }, self.function.symbols.name(guard.predicate))
        });
        emit!(self.text, "{}{} {};", guard.unwrap_or_default(), self.opcode(instruction), operands.join(", "));
    }

    fn is_bound(&self, id: SymbolId) -> bool {
        let is_outer = self.function.symbols.get(id).is_some_and(|symbol| matches!(symbol.meaning, Meaning::Outer(_)));
        is_outer && self.output.variables.binding(self.function.symbols.name(id)).is_some()
    }

    fn opcode(&self, instruction: &Instruction) -> String {
        match instruction.name() {
            "ld" if instruction.has("const") => instruction.opcode.replacen(".const", ".global.nc", 1),
            _ if instruction.has("const") => instruction.opcode.replacen(".const", ".global", 1),
            "add" | "sub" if self.whole.is_debug && is_unrounded(instruction) => {
                instruction.opcode.replacen('.', ".rn.", 1)
            }
            _ => instruction.opcode.clone(),
        }
    }
}
