//! Reads from DWARF where a function keeps its variables.

use gimli::{AttributeValue, Operation, Register, X86, X86_64, constants as dw};

use super::dwarf::{DebugInfo, Entry, Function, Unit};
use super::section::Reader;
use super::types::Declaration;

/// What a variable's offset counts from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Base {
    FrameAddress,
    StackPointer,
    FramePointer,
}

#[derive(Debug, Clone)]
pub(super) struct Variable {
    pub name: String,
    pub base: Base,
    pub offset: i64,
    pub size: u64,
    /// An array or a structure.
    pub is_aggregate: bool,
    /// A local that is in scope, has been declared, and owns this memory during the call.
    pub is_live: bool,
}

/// Every part of a frame that any variable of its function ever has.
#[derive(Debug, Default)]
pub(super) struct Layout {
    pub variables: Vec<Variable>,
    /// An optimiser lets temporaries, which DWARF leaves out, share a variable's memory.
    pub is_optimised: bool,
}

/// The layout of the function that holds `code`. Only C and C++ promise that a variable is a bound.
pub(super) fn layout(info: &DebugInfo, code: u64) -> Option<Layout> {
    let Function { unit, entry: function, lines } = info.function_at(code)?;
    let root = info.or_noted(unit.entry(unit.header.root_offset()))?;
    if !is_c_or_cpp(&root) {
        return None;
    }
    let mut walk = Walk { unit, code, frame_base: None, lines };
    walk.frame_base = walk.homes(&function, dw::DW_AT_frame_base).into_iter().find(|home| home.is_current);
    let variables = info.or_noted(walk.variables(&function))?;
    Some(Layout { variables, is_optimised: is_optimised(unit, &root, &function) })
}

fn is_c_or_cpp(root: &Entry) -> bool {
    const LANGUAGES: [gimli::DwLang; 11] = [
        dw::DW_LANG_C,
        dw::DW_LANG_C89,
        dw::DW_LANG_C99,
        dw::DW_LANG_C11,
        dw::DW_LANG_C17,
        dw::DW_LANG_C_plus_plus,
        dw::DW_LANG_C_plus_plus_03,
        dw::DW_LANG_C_plus_plus_11,
        dw::DW_LANG_C_plus_plus_14,
        dw::DW_LANG_C_plus_plus_17,
        dw::DW_LANG_C_plus_plus_20,
    ];
    matches!(root.attr_value(dw::DW_AT_language), Some(AttributeValue::Language(used)) if LANGUAGES.contains(&used))
}

fn is_optimised(unit: Unit, root: &Entry, function: &Entry) -> bool {
    let producer = unit.text(root, dw::DW_AT_producer).unwrap_or_default();
    if producer.contains("clang") {
        return function.has_attr(dw::DW_AT_call_all_calls) || function.has_attr(dw::DW_AT_GNU_all_call_sites);
    }
    // gcc lists its options, unless it is told not to.
    !producer.contains(" -g")
        || producer.split(' ').rfind(|word| word.starts_with("-O")).is_some_and(|word| word != "-O0")
}

/// Where a variable is for some of its life.
#[derive(Clone, Copy)]
struct Home {
    base: Base,
    offset: i64,
    /// Whether that includes the code in question.
    is_current: bool,
}

/// What an entry is to the entries inside it.
#[derive(Clone, Copy)]
enum Scope {
    /// It holds the code, within this many inlined functions.
    Active { inlining: usize },
    /// Its variables are in the frame, at another time.
    Inactive,
    /// A nested function or type.
    Foreign,
}

struct Walk<'a> {
    unit: Unit<'a>,
    code: u64,
    frame_base: Option<Home>,
    /// See [`Function::lines`].
    lines: Vec<u32>,
}

impl Walk<'_> {
    fn variables(&self, function: &Entry) -> gimli::Result<Vec<Variable>> {
        let mut entries = self.unit.entries_at_offset(function.offset())?;
        let top = entries.next_dfs()?.map_or(0, Entry::depth);
        let (mut scopes, mut variables) = (vec![Scope::Active { inlining: 0 }], Vec::new());
        while let Some(entry) = entries.next_dfs()?.filter(|entry| entry.depth() > top) {
            scopes.truncate((entry.depth() - top) as usize);
            let outer = scopes[scopes.len() - 1];
            scopes.push(self.scope(entry, outer));
            if matches!(entry.tag(), dw::DW_TAG_variable | dw::DW_TAG_formal_parameter) {
                match outer {
                    Scope::Active { inlining } => self.add(entry, self.lines.get(inlining).copied(), &mut variables),
                    Scope::Inactive => self.add(entry, None, &mut variables),
                    Scope::Foreign => {}
                }
            }
        }
        Ok(variables)
    }

    fn scope(&self, entry: &Entry, outer: Scope) -> Scope {
        let deeper = match entry.tag() {
            dw::DW_TAG_lexical_block => 0,
            dw::DW_TAG_inlined_subroutine => 1,
            _ => return Scope::Foreign,
        };
        match outer {
            Scope::Active { inlining } if self.holds_code(entry) => Scope::Active { inlining: inlining + deeper },
            Scope::Active { .. } | Scope::Inactive => Scope::Inactive,
            Scope::Foreign => Scope::Foreign,
        }
    }

    fn holds_code(&self, scope: &Entry) -> bool {
        let Ok(ranges) = self.unit.die_ranges(scope) else { return false };
        ranges.map_while(Result::ok).any(|range| (range.begin..range.end).contains(&self.code))
    }

    /// `line_reached` is `None` when the variable is out of scope.
    fn add(&self, entry: &Entry, line_reached: Option<u32>, variables: &mut Vec<Variable>) {
        let homes = self.homes(entry, dw::DW_AT_location);
        if homes.is_empty() {
            return;
        }
        let Declaration { name, line, shape } = Declaration::of(self.unit, entry);
        // A scalar's list may only say where a copy of its value lies, such as in a field of something larger.
        let never_moves = matches!(entry.attr_value(dw::DW_AT_location), Some(AttributeValue::Exprloc(_)));
        let owns = shape.is_aggregate || never_moves;
        let is_reached = line.zip(line_reached).is_some_and(|(declared, reached)| declared <= reached.into());
        let is_declared = entry.tag() == dw::DW_TAG_variable && is_reached;
        variables.extend(homes.into_iter().map(|home| Variable {
            name: name.clone(),
            base: home.base,
            offset: home.offset,
            size: shape.size,
            is_aggregate: shape.is_aggregate,
            is_live: home.is_current && owns && is_declared,
        }));
    }

    /// All that an attribute names, as one expression or as a list.
    fn homes(&self, entry: &Entry, name: gimli::DwAt) -> Vec<Home> {
        let home = |expression, is_current| {
            let (base, offset) = self.plain_offset(expression, name == dw::DW_AT_frame_base)?;
            Some(Home { base, offset, is_current })
        };
        let list = match entry.attr_value(name) {
            Some(AttributeValue::Exprloc(expression)) => return home(expression, true).into_iter().collect(),
            Some(value) => self.unit.attr_locations(value),
            None => Ok(None),
        };
        let Ok(Some(list)) = list else { return Vec::new() };
        let listed = |each: gimli::LocationListEntry<Reader>| {
            home(each.data, (each.range.begin..each.range.end).contains(&self.code))
        };
        list.map_while(Result::ok).filter_map(listed).collect()
    }

    /// Anything longer is a piece, a value or memory behind a pointer.
    fn plain_offset(&self, expression: gimli::Expression<Reader>, is_frame_base: bool) -> Option<(Base, i64)> {
        let encoding = self.unit.encoding();
        let base_of = |register| Base::of(register, encoding.address_size);
        let mut operations = expression.operations(encoding);
        let (operation, None) = (operations.next().ok()??, operations.next().ok()?) else { return None };
        match operation {
            Operation::FrameOffset { offset } => {
                self.frame_base.map(|home| (home.base, home.offset.wrapping_add(offset)))
            }
            Operation::RegisterOffset { register, offset, .. } => Some((base_of(register)?, offset)),
            Operation::CallFrameCFA => Some((Base::FrameAddress, 0)),
            Operation::Register { register } if is_frame_base => Some((base_of(register)?, 0)),
            _ => None,
        }
    }
}

impl Base {
    pub fn of(register: Register, address_bytes: u8) -> Option<Self> {
        match (address_bytes, register) {
            (8, X86_64::RSP) | (4, X86::ESP) => Some(Self::StackPointer),
            (8, X86_64::RBP) | (4, X86::EBP) => Some(Self::FramePointer),
            _ => None,
        }
    }
}
