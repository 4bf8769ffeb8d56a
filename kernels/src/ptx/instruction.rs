//! An instruction: a guard, an opcode and operands, of which only the plain forms are interpreted.

use super::declaration::{Space, bytes_of_type};
use super::lexer::{Lexer, is_name, number};
use super::scopes::{Scopes, SymbolId};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece<'a> {
    Symbol(SymbolId),
    Text(&'a str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Value {
    Symbol(SymbolId),
    Number(i64),
}

#[derive(Debug, Clone, Default)]
pub struct Operand<'a>(pub Vec<Piece<'a>>);

impl<'a> Operand<'a> {
    pub fn value(&self) -> Option<Value> {
        match self.0.as_slice() {
            [Piece::Symbol(id)] | [Piece::Text("{"), Piece::Symbol(id), Piece::Text("}")] => Some(Value::Symbol(*id)),
            pieces => signed(pieces).map(Value::Number),
        }
    }

    pub fn symbol(&self) -> Option<SymbolId> {
        match self.value()? {
            Value::Symbol(id) => Some(id),
            Value::Number(_) => None,
        }
    }

    pub fn is_address(&self) -> bool {
        self.0.first() == Some(&Piece::Text("["))
    }

    /// `[base]` or `[base+offset]`.
    pub fn address(&self) -> Option<(SymbolId, i64)> {
        let [Piece::Text("["), sum @ .., Piece::Text("]")] = self.0.as_slice() else { return None };
        offset_symbol(sum)
    }

    /// `name` or `name+offset`.
    pub fn offset_symbol(&self) -> Option<(SymbolId, i64)> {
        offset_symbol(&self.0)
    }

    pub fn symbols(&self) -> impl Iterator<Item = SymbolId> {
        self.0.iter().filter_map(|piece| if let Piece::Symbol(id) = piece { Some(*id) } else { None })
    }

    /// The members of a list in braces or parentheses, or else the operand itself.
    pub fn members(&self) -> impl Iterator<Item = &[Piece<'a>]> {
        let inner = match self.0.as_slice() {
            [Piece::Text("{" | "("), inner @ .., _] => inner,
            whole => whole,
        };
        inner.split(|piece| *piece == Piece::Text(",")).filter(|member| !member.is_empty())
    }
}

fn signed(pieces: &[Piece]) -> Option<i64> {
    match pieces {
        [Piece::Text(digits)] => number(digits),
        [Piece::Text("-"), Piece::Text(digits)] => number(digits).map(i64::wrapping_neg),
        _ => None,
    }
}

fn offset_symbol(pieces: &[Piece]) -> Option<(SymbolId, i64)> {
    match pieces {
        [Piece::Symbol(base)] => Some((*base, 0)),
        [Piece::Symbol(base), Piece::Text("+"), offset @ ..] => Some((*base, signed(offset)?)),
        _ => None,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Guard {
    pub predicate: SymbolId,
    pub is_negated: bool,
}

#[derive(Debug, Clone)]
pub struct Instruction<'a> {
    /// Its offset in the unit's text.
    pub position: usize,
    pub guard: Option<Guard>,
    pub opcode: String,
    pub operands: Vec<Operand<'a>>,
}

impl<'a> Instruction<'a> {
    pub(super) fn parse(lexer: &mut Lexer<'a>, scopes: &mut Scopes<'a>) -> Option<Self> {
        let (position, mut guard) = (lexer.position(), None);
        if lexer.accept("@") {
            let is_negated = lexer.accept("!");
            guard = Some(Guard { predicate: scopes.resolve(lexer.next()?)?, is_negated });
        }
        let mut opcode = lexer.next().filter(|token| is_name(token))?.to_owned();
        let mut token = lexer.next()?;
        while token.starts_with('.') {
            opcode.push_str(token);
            token = lexer.next()?;
        }
        let (mut operands, mut pieces, mut depth) = (Vec::new(), Vec::new(), 0_usize);
        while token != ";" {
            match token {
                "(" | "[" | "{" => depth = depth.checked_add(1)?,
                ")" | "]" | "}" => depth = depth.checked_sub(1)?,
                _ => {}
            }
            // A register may be followed by a component, as in `v.x`.
            let (name, component) = token.split_at_checked(token.find('.').unwrap_or(token.len()))?;
            match if is_name(name) { scopes.resolve(name) } else { None } {
                Some(id) if component.is_empty() => pieces.push(Piece::Symbol(id)),
                Some(id) => pieces.extend([Piece::Symbol(id), Piece::Text(component)]),
                None if token == "," && depth == 0 => operands.push(Operand(std::mem::take(&mut pieces))),
                None => pieces.push(Piece::Text(token)),
            }
            token = lexer.next()?;
        }
        if !pieces.is_empty() {
            operands.push(Operand(pieces));
        }
        Some(Self { position, guard, opcode, operands })
    }

    /// `ld` for `ld.global.f32`.
    pub fn name(&self) -> &str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    pub fn modifiers(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.opcode.split_once('.').map_or("", |(_, modifiers)| modifiers).split('.')
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|each| each == modifier)
    }

    pub fn spaces(&self) -> impl Iterator<Item = Space> {
        self.modifiers().filter_map(Space::named)
    }

    pub fn space(&self) -> Space {
        self.spaces().next().unwrap_or(Space::Generic)
    }

    /// The size of the first type that the opcode names.
    pub fn type_bytes(&self) -> Option<u32> {
        self.modifiers().find_map(bytes_of_type)
    }

    pub fn is_floating(&self) -> bool {
        self.modifiers()
            .any(|each| ["f16", "f32", "f64", "bf16", "tf32", "e4m3", "e5m2"].iter().any(|kind| each.starts_with(kind)))
    }

    pub fn value(&self, index: usize) -> Option<Value> {
        self.operands.get(index)?.value()
    }

    /// What it writes. An unknown instruction is taken to write its first operand, as all known ones do.
    pub fn results(&self) -> impl Iterator<Item = SymbolId> {
        let only_reads = matches!(self.name(), "bra" | "brx" | "nanosleep" | "stackrestore")
            || matches!(self.name(), "bar" | "barrier") && !self.has("red");
        let first = self.operands.first().filter(|first| !only_reads && !first.is_address());
        first.into_iter().flat_map(Operand::symbols)
    }

    pub fn sources(&self) -> &[Operand<'a>] {
        self.operands.get(1..).unwrap_or_default()
    }

    /// Whether the next instruction may not be reached.
    pub fn may_leave(&self) -> bool {
        matches!(self.name(), "bra" | "brx" | "call" | "ret" | "exit" | "trap" | "brkpt")
    }

    /// The label that a plain branch goes to.
    pub fn target(&self) -> Option<&'a str> {
        match self.operands.first()?.0.as_slice() {
            [Piece::Text(label)] if self.name() == "bra" => Some(label),
            _ => None,
        }
    }

    /// For a call, the position of the operand that names the function. The arguments follow it.
    pub fn callee_operand(&self) -> Option<usize> {
        let is_list = |operand: &Operand| operand.0.first() == Some(&Piece::Text("("));
        self.operands.iter().position(|operand| !is_list(operand)).filter(|_| self.name() == "call")
    }

    pub fn callee(&self) -> Option<SymbolId> {
        self.operands.get(self.callee_operand()?)?.symbol()
    }

    pub fn arguments(&self) -> Option<&Operand<'a>> {
        self.operands.get(self.callee_operand()?.checked_add(1)?)
    }
}
