//! Reads from DWARF how a variable is declared, and how large its type is.

use gimli::constants as dw;

use super::dwarf::{Entry, Unit};

/// Bounds the chains of types and origins, which damaged input could close into a loop.
pub(super) const MAX_LINKS: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub size: u64,
    /// An array or a structure.
    pub is_aggregate: bool,
}

pub(super) struct Declaration {
    pub name: String,
    pub line: Option<u64>,
    pub shape: Shape,
}

impl Declaration {
    /// A variable of unknown size might hold any access that starts in it.
    const UNKNOWN: Self =
        Self { name: String::new(), line: None, shape: Shape { size: u32::MAX as u64, is_aggregate: true } };

    pub fn of(unit: Unit, variable: &Entry) -> Self {
        Self::read(unit, variable, MAX_LINKS).unwrap_or(Self::UNKNOWN)
    }

    /// An inlined function's variable is declared at its origin.
    fn read(unit: Unit, variable: &Entry, links: usize) -> Option<Self> {
        let links = links.checked_sub(1)?;
        let Some(shape) = unit.follow(variable, dw::DW_AT_type, |unit, kind| shape(unit, kind, links)) else {
            return unit.follow(variable, dw::DW_AT_abstract_origin, |unit, origin| Self::read(unit, origin, links));
        };
        let name = unit.text(variable, dw::DW_AT_name).unwrap_or_default();
        Some(Self { name, line: number(variable, dw::DW_AT_decl_line), shape })
    }
}

pub(super) fn number(entry: &Entry, name: gimli::DwAt) -> Option<u64> {
    entry.attr_value(name)?.udata_value()
}

pub(super) fn size_of_type(unit: Unit, kind: &Entry) -> Option<u64> {
    shape(unit, kind, MAX_LINKS).map(|shape| shape.size)
}

/// An array of variable length has none.
fn shape(unit: Unit, kind: &Entry, links: usize) -> Option<Shape> {
    let links = links.checked_sub(1)?;
    let behind = |name| unit.follow(kind, name, |unit, other| shape(unit, other, links));
    // A type that has moved into a unit of its own leaves only its signature.
    if kind.has_attr(dw::DW_AT_signature) {
        return behind(dw::DW_AT_signature);
    }
    let (size, is_aggregate) = match (kind.tag(), number(kind, dw::DW_AT_byte_size)) {
        (dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type, size) => (size?, true),
        (dw::DW_TAG_array_type, Some(size)) => (size, true),
        (dw::DW_TAG_array_type, None) => (behind(dw::DW_AT_type)?.size.checked_mul(elements(unit, kind)?)?, true),
        (dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type, _) => {
            (unit.encoding().address_size.into(), false)
        }
        (dw::DW_TAG_ptr_to_member_type, _) => return None,
        (_, Some(size)) => (size, false),
        (_, None) => return behind(dw::DW_AT_type),
    };
    Some(Shape { size, is_aggregate })
}

fn elements(unit: Unit, array: &Entry) -> Option<u64> {
    let mut tree = unit.entries_tree(Some(array.offset())).ok()?;
    let (mut dimensions, mut product) = (tree.root().ok()?.children(), None);
    while let Some(dimension) = dimensions.next().ok()? {
        let from_bound = || number(dimension.entry(), dw::DW_AT_upper_bound)?.checked_add(1);
        let count = number(dimension.entry(), dw::DW_AT_count).or_else(from_bound)?;
        product = Some(count.checked_mul(product.unwrap_or(1))?);
    }
    product
}
