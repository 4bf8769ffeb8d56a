//! Reads from DWARF where a function keeps its variables.

use gimli::{AttributeValue, Operation, Register, X86_64, constants as dw};

use super::dwarf::{Context, Entry, Reader, Unit, follow, text};

/// Bounds the chains of types and origins, which damaged input could close into a loop.
const MAX_LINKS: usize = 32;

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

/// Every place in a frame that any variable of its function ever has.
#[derive(Debug, Default)]
pub(super) struct Layout {
    pub variables: Vec<Variable>,
    /// An optimiser lets temporaries, which DWARF leaves out, share a variable's place.
    pub is_optimised: bool,
}

/// The layout of the function that holds `code`. Only C and C++ promise that a variable is a bound.
pub(super) fn layout(context: &Context, code: u64) -> Option<Layout> {
    let unit = context.find_dwarf_and_unit(code).skip_all_loads()?;
    let root = unit.entry(unit.header.root_offset()).ok()?;
    let AttributeValue::Language(language) = root.attr_value(dw::DW_AT_language)? else { return None };
    let name = language.static_string()?.strip_prefix("DW_LANG_C")?;
    if !(name.starts_with("_plus_plus") || name.bytes().all(|letter| letter.is_ascii_digit())) {
        return None;
    }
    let mut frames = context.find_frames(code).skip_all_loads().ok()?;
    let (mut lines, mut outermost) = (Vec::new(), None);
    while let Some(frame) = frames.next().ok()? {
        lines.insert(0, frame.location.and_then(|place| place.line).unwrap_or(0));
        outermost = frame.dw_die_offset;
    }
    let function = unit.entry(outermost?).ok()?;
    let mut walk = Walk { unit, code, frame_base: None, lines };
    walk.frame_base =
        walk.places(&function, dw::DW_AT_frame_base).into_iter().find(|place| place.2).map(|place| (place.0, place.1));
    Some(Layout { variables: walk.variables(&function)?, is_optimised: is_optimised(unit, &root, &function) })
}

fn is_optimised(unit: Unit, root: &Entry, function: &Entry) -> bool {
    let producer = text(unit, root, dw::DW_AT_producer).unwrap_or_default();
    if producer.contains("clang") {
        return function.has_attr(dw::DW_AT_call_all_calls) || function.has_attr(dw::DW_AT_GNU_all_call_sites);
    }
    // gcc lists its options, unless it is told not to.
    !producer.contains(" -g")
        || producer.split(' ').rfind(|word| word.starts_with("-O")).is_some_and(|word| word != "-O0")
}

/// A variable's name, line, size and whether it is an aggregate. An inlined one has them at its origin.
fn declaration(unit: Unit, entry: &Entry, links: usize) -> Option<(String, u64, (u64, bool))> {
    let links = links.checked_sub(1)?;
    let Some(shape) = follow(unit, entry, dw::DW_AT_type, |unit, kind| shape(unit, kind, links)) else {
        return follow(unit, entry, dw::DW_AT_abstract_origin, |unit, origin| declaration(unit, origin, links));
    };
    let line = entry.attr_value(dw::DW_AT_decl_line).and_then(|line| line.udata_value());
    Some((text(unit, entry, dw::DW_AT_name).unwrap_or_default(), line.unwrap_or(u64::MAX), shape))
}

/// A type's size and whether it is an aggregate. An array of variable length has none.
fn shape(unit: Unit, kind: &Entry, links: usize) -> Option<(u64, bool)> {
    let links = links.checked_sub(1)?;
    let inner = || follow(unit, kind, dw::DW_AT_type, |unit, inner| shape(unit, inner, links));
    let size = kind.attr_value(dw::DW_AT_byte_size).and_then(|size| size.udata_value());
    match kind.tag() {
        dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => Some((size?, true)),
        dw::DW_TAG_array_type => Some((size.or_else(|| inner()?.0.checked_mul(elements(unit, kind)?))?, true)),
        dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => Some((8, false)),
        dw::DW_TAG_ptr_to_member_type => None,
        _ => size.map(|size| (size, false)).or_else(inner),
    }
}

fn elements(unit: Unit, array: &Entry) -> Option<u64> {
    let mut tree = unit.entries_tree(Some(array.offset())).ok()?;
    let (mut dimensions, mut product) = (tree.root().ok()?.children(), None);
    while let Some(dimension) = dimensions.next().ok()? {
        let number = |name| dimension.entry().attr_value(name)?.udata_value();
        let count = number(dw::DW_AT_count).or_else(|| number(dw::DW_AT_upper_bound)?.checked_add(1))?;
        product = Some(count.checked_mul(product.unwrap_or(1))?);
    }
    product
}

struct Walk<'a> {
    unit: Unit<'a>,
    code: u64,
    frame_base: Option<(Base, i64)>,
    /// The line that the function has reached, and then each function that is inlined there.
    lines: Vec<u32>,
}

impl Walk<'_> {
    fn variables(&self, function: &Entry) -> Option<Vec<Variable>> {
        let mut entries = self.unit.entries_at_offset(function.offset()).ok()?;
        let top = entries.next_dfs().ok()??.depth();
        // For each open entry: whether it belongs to this frame, and if it holds the code, how deeply it is inlined.
        let mut scopes = vec![(true, Some(0))];
        let mut variables = Vec::new();
        while let Some(entry) = entries.next_dfs().ok()?.filter(|entry| entry.depth() > top) {
            scopes.truncate((entry.depth() - top) as usize);
            let (in_frame, inlining) = *scopes.last()?;
            scopes.push(match entry.tag() {
                dw::DW_TAG_lexical_block => (in_frame, inlining.filter(|_| self.holds_code(entry))),
                dw::DW_TAG_inlined_subroutine => {
                    (in_frame, inlining.filter(|_| self.holds_code(entry)).map(|level| level + 1))
                }
                _ => (false, None),
            });
            if in_frame && matches!(entry.tag(), dw::DW_TAG_variable | dw::DW_TAG_formal_parameter) {
                self.add(entry, inlining.and_then(|level| self.lines.get(level).copied()), &mut variables);
            }
        }
        Some(variables)
    }

    fn holds_code(&self, scope: &Entry) -> bool {
        let mut ranges = self.unit.die_ranges(scope).into_iter().flat_map(|ranges| ranges.map_while(Result::ok));
        ranges.any(|range| (range.begin..range.end).contains(&self.code))
    }

    /// `line_reached` is `None` when the variable is out of scope.
    fn add(&self, entry: &Entry, line_reached: Option<u32>, variables: &mut Vec<Variable>) {
        let places = self.places(entry, dw::DW_AT_location);
        if places.is_empty() {
            return;
        }
        // A variable of unknown size might hold any access that starts in it.
        let unknown = (String::new(), u64::MAX, (u64::from(u32::MAX), true));
        let (name, line, (size, is_aggregate)) = declaration(self.unit, entry, MAX_LINKS).unwrap_or(unknown);
        // A scalar's list may only say where a copy of its value lies, such as in a field of something larger.
        let owns = is_aggregate || matches!(entry.attr_value(dw::DW_AT_location), Some(AttributeValue::Exprloc(_)));
        let is_declared =
            entry.tag() == dw::DW_TAG_variable && line_reached.is_some_and(|reached| line <= reached.into());
        variables.extend(places.into_iter().map(|(base, offset, is_current)| Variable {
            name: name.clone(),
            base,
            offset,
            size,
            is_aggregate,
            is_live: is_current && owns && is_declared,
        }));
    }

    /// The places that an attribute names, each with whether it holds at the code.
    fn places(&self, entry: &Entry, name: gimli::DwAt) -> Vec<(Base, i64, bool)> {
        let place = |expression, is_current| {
            let (base, offset) = self.place(expression, name == dw::DW_AT_frame_base)?;
            Some((base, offset, is_current))
        };
        match entry.attr_value(name) {
            Some(AttributeValue::Exprloc(expression)) => place(expression, true).into_iter().collect(),
            Some(value) => {
                let list = self.unit.attr_locations(value).ok().flatten().into_iter().flatten().map_while(Result::ok);
                list.filter_map(|each| place(each.data, (each.range.begin..each.range.end).contains(&self.code)))
                    .collect()
            }
            None => Vec::new(),
        }
    }

    /// Only a plain offset counts: anything longer is a piece, a value or memory behind a pointer.
    fn place(&self, expression: gimli::Expression<Reader>, is_frame_base: bool) -> Option<(Base, i64)> {
        let mut operations = expression.operations(self.unit.encoding());
        let (operation, None) = (operations.next().ok()??, operations.next().ok()?) else { return None };
        match operation {
            Operation::FrameOffset { offset } => {
                self.frame_base.map(|(base, base_offset)| (base, base_offset.wrapping_add(offset)))
            }
            Operation::RegisterOffset { register, offset, .. } => Some((Base::of(register)?, offset)),
            Operation::CallFrameCFA => Some((Base::FrameAddress, 0)),
            Operation::Register { register } if is_frame_base => Some((Base::of(register)?, 0)),
            _ => None,
        }
    }
}

impl Base {
    pub fn of(register: Register) -> Option<Self> {
        match register {
            X86_64::RSP => Some(Self::StackPointer),
            X86_64::RBP => Some(Self::FramePointer),
            _ => None,
        }
    }
}
