//! What memory an instruction touches, and when.

use crate::ptx::{Guard, Instruction, Operand, Space, SymbolId, Symbols, Value, bytes_of_type};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Fixed(u32),
    /// A register has the size, which is no more than the number.
    AtMost(SymbolId, u32),
    /// A register's value, times `factor`, plus `rest`.
    Computed {
        register: SymbolId,
        factor: u32,
        rest: u32,
    },
}

/// Something that must hold for an access to happen. `R` is how a register is named.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition<R> {
    Predicate { register: R, is_negated: bool },
    NotZero(R),
    LaneBelow(u32),
}

#[derive(Debug, Clone)]
pub struct Access {
    pub base: SymbolId,
    pub offset: i64,
    pub space: Space,
    pub size: Size,
    pub writes: bool,
    pub is_atomic: bool,
    pub conditions: Vec<Condition<SymbolId>>,
    /// Other threads wait for a collective instruction or a bulk copy.
    pub can_be_skipped: bool,
}

/// `None` stands for an access that cannot be checked.
pub fn accesses(instruction: &Instruction, symbols: &Symbols) -> Vec<Option<Access>> {
    let Some(position) = instruction.operands.iter().position(Operand::is_address) else { return Vec::new() };
    let space = instruction.space();
    let mut found = match instruction.name() {
        _ if space == Space::Parameter || instruction.has("prefetch") || instruction.has("mbarrier") => Vec::new(),
        "ld" | "ldu" | "st" | "atom" | "red" if instruction.has("async") || instruction.has("bulk") => vec![None],
        "ld" | "ldu" => vec![scalar(instruction, position, false)],
        "st" | "atom" | "red" => vec![scalar(instruction, position, true)],
        "cp" if instruction.has("tensor") => vec![None],
        "cp" if instruction.has("bulk") => vec![bulk(instruction, 0), bulk(instruction, 1)],
        "cp" => vec![copy_target(instruction), copy_source(instruction, symbols)],
        "ldmatrix" | "stmatrix" => vec![matrix_row(instruction, position)],
        "wmma" => vec![whole_matrix(instruction, position)],
        "tex" | "tld4" | "suld" | "sust" | "sured" | "multimem" => vec![None],
        _ => Vec::new(),
    };
    found.retain(|access| access.as_ref().is_none_or(|access| access.size != Size::Fixed(0)));
    found
}

fn at(instruction: &Instruction, position: usize, space: Space, size: Size, writes: bool) -> Option<Access> {
    let (base, offset) = instruction.operands.get(position)?.address()?;
    let condition = |Guard { predicate, is_negated }| Condition::Predicate { register: predicate, is_negated };
    let conditions = instruction.guard.map(condition).into_iter().collect();
    let can_be_skipped = !instruction.has("aligned") && !instruction.has("sync") && !instruction.has("bulk");
    let is_atomic = matches!(instruction.name(), "atom" | "red");
    Some(Access { base, offset, space, size, writes, is_atomic, conditions, can_be_skipped })
}

fn fixed(value: Value) -> Option<u32> {
    if let Value::Number(number) = value { number.try_into().ok() } else { None }
}

fn scalar(instruction: &Instruction, position: usize, writes: bool) -> Option<Access> {
    let lanes = instruction.modifiers().find_map(|each| each.strip_prefix('v')?.parse().ok()).unwrap_or(1);
    // A sink leaves part of a vector untouched.
    let has_sink = instruction.operands.iter().any(|each| each.0.contains(&crate::ptx::Piece::Text("_")));
    let size = instruction.type_bytes()?.checked_mul(lanes).filter(|_| lanes == 1 || !has_sink)?;
    at(instruction, position, instruction.space(), Size::Fixed(size), writes)
}

/// `cp.async [target], [source], size, source's size or whether to ignore it, cache policy`.
fn copy_target(instruction: &Instruction) -> Option<Access> {
    at(instruction, 0, Space::Shared, Size::Fixed(fixed(instruction.value(2)?)?), true)
}

fn copy_source(instruction: &Instruction, symbols: &Symbols) -> Option<Access> {
    let size = fixed(instruction.value(2)?)?;
    let mut access = at(instruction, 1, Space::Global, Size::Fixed(size), false)?;
    if instruction.operands.len() == if instruction.has("L2::cache_hint") { 4 } else { 3 } {
        return Some(access);
    }
    match instruction.value(3)? {
        Value::Symbol(register) if symbols.register(register)?.element == ".pred" => {
            access.conditions.push(Condition::Predicate { register, is_negated: true });
        }
        Value::Symbol(register) => {
            access.size = Size::AtMost(register, size);
            access.conditions.push(Condition::NotZero(register));
        }
        number => access.size = Size::Fixed(fixed(number)?),
    }
    Some(access)
}

/// The opcode names the target's space and then the source's, in the order of their operands.
fn bulk(instruction: &Instruction, position: usize) -> Option<Access> {
    let size = match instruction.value(2).filter(|_| !instruction.has("cp_mask"))? {
        Value::Symbol(register) => Size::Computed { register, factor: 1, rest: 0 },
        number => Size::Fixed(fixed(number)?),
    };
    at(instruction, position, instruction.spaces().nth(position)?, size, position == 0)
}

/// Eight lanes give the rows of each matrix, and the other lanes' addresses are ignored.
fn matrix_row(instruction: &Instruction, position: usize) -> Option<Access> {
    let lanes = [("x1", 8), ("x2", 16), ("x4", 32)].into_iter().find(|(count, _)| instruction.has(count));
    let (_, lanes) = lanes.filter(|_| instruction.has("m8n8"))?;
    let mut access = at(instruction, position, instruction.space(), Size::Fixed(16), instruction.name() == "stmatrix")?;
    if lanes < 32 {
        access.conditions.push(Condition::LaneBelow(lanes));
    }
    Some(access)
}

/// From the first element of a fragment's matrix to its last.
fn whole_matrix(instruction: &Instruction, position: usize) -> Option<Access> {
    let shape = instruction.modifiers().find_map(|each| {
        let (m, rest) = each.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some([m.parse::<u32>().ok()?, n.parse().ok()?, k.parse().ok()?])
    });
    let (rows, columns) = match shape? {
        [m, _, k] if instruction.has("a") => (m, k),
        [_, n, k] if instruction.has("b") => (k, n),
        [m, n, _] => (m, n),
    };
    let (lines, length) = if instruction.has("col") { (columns, rows) } else { (rows, columns) };
    let element = bytes_of_type(instruction.modifiers().next_back()?)?;
    let (factor, rest) = (lines.checked_sub(1)?.checked_mul(element)?, length.checked_mul(element)?);
    let stride = if instruction.operands.len() > 2 { instruction.value(2)? } else { Value::Number(length.into()) };
    let size = match stride {
        Value::Symbol(register) => Size::Computed { register, factor, rest },
        number => Size::Fixed(fixed(number)?.checked_mul(factor)?.checked_add(rest)?),
    };
    at(instruction, position, instruction.space(), size, instruction.has("store"))
}
