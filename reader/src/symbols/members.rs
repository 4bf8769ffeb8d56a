//! Names the member at an offset of a structure, from DWARF.

use gimli::constants as dw;

use super::dwarf::{Entry, Unit};
use super::types::{MAX_LINKS, number, size_of_type};

pub(super) fn children(unit: Unit, parent: &Entry) -> Vec<Entry> {
    let read = || -> gimli::Result<Vec<Entry>> {
        let (mut tree, mut all) = (unit.entries_tree(Some(parent.offset()))?, Vec::new());
        let mut children = tree.root()?.children();
        while let Some(child) = children.next()? {
            all.push(child.entry().clone());
        }
        Ok(all)
    };
    read().unwrap_or_default()
}

/// Every entry of a unit with this name.
pub(super) fn named<'a>(unit: Unit<'a>, name: &'a str) -> Vec<Entry> {
    let (mut entries, mut found) = (unit.entries(), Vec::new());
    while let Ok(Some(entry)) = entries.next_dfs() {
        if unit.text(entry, dw::DW_AT_name).is_some_and(|own| own == name) {
            found.push(entry.clone());
        }
    }
    found
}

pub(super) fn is_structure(kind: &Entry) -> bool {
    matches!(kind.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type)
}

/// Calls `read` on what is behind a type's other names and its qualifiers, with the last name on the way.
pub(super) fn plain<T>(unit: Unit, kind: &Entry, read: &dyn Fn(Unit, &Entry, &str) -> Option<T>) -> Option<T> {
    fn follow<T>(
        unit: Unit,
        kind: &Entry,
        alias: &str,
        links: usize,
        read: &dyn Fn(Unit, &Entry, &str) -> Option<T>,
    ) -> Option<T> {
        let (links, name) = (links.checked_sub(1)?, unit.text(kind, dw::DW_AT_name).unwrap_or(alias.into()));
        let behind = |link| unit.follow(kind, link, |unit, kind| follow(unit, kind, &name, links, read));
        match kind.tag() {
            _ if kind.has_attr(dw::DW_AT_signature) => behind(dw::DW_AT_signature),
            dw::DW_TAG_typedef | dw::DW_TAG_const_type | dw::DW_TAG_volatile_type | dw::DW_TAG_restrict_type => {
                behind(dw::DW_AT_type)
            }
            // A compiler describes a class only in the unit that has its virtual table or its constructor.
            _ if is_structure(kind) && kind.has_attr(dw::DW_AT_declaration) => unit.in_any_unit(|unit| {
                let is_definition = |entry: &Entry| is_structure(entry) && entry.has_attr(dw::DW_AT_byte_size);
                read(unit, &named(unit, &name).into_iter().find(is_definition)?, &name)
            }),
            _ => read(unit, kind, &name),
        }
    }
    follow(unit, kind, "", MAX_LINKS, read)
}

/// `Window::seen`, or `Window::seen, in element 2`, for a block of `size` bytes that holds structures of this type.
pub(super) fn in_block(unit: Unit, kind: &Entry, size: u64, offset: u64) -> Option<String> {
    plain(unit, kind, &|unit, kind, name| {
        let own_size =
            number(kind, dw::DW_AT_byte_size).filter(|own| is_structure(kind) && (1..=size).contains(own))?;
        let is_open_ended = fields(unit, kind).last().is_some_and(|last| last.bytes.is_empty());
        let is_array = size > own_size && size.is_multiple_of(own_size) && !is_open_ended;
        if offset >= own_size && !is_array {
            return None;
        }
        let element = if is_array { format!(", in element {}", offset / own_size) } else { String::new() };
        Some(in_structure(unit, kind, name, offset % own_size, MAX_LINKS)? + &element)
    })
}

struct Field {
    entry: Entry,
    /// Empty for an array without a length.
    bytes: std::ops::Range<u64>,
}

fn fields(unit: Unit, structure: &Entry) -> Vec<Field> {
    let field = |entry: Entry| {
        let is_field = matches!(entry.tag(), dw::DW_TAG_member | dw::DW_TAG_inheritance);
        if !is_field || entry.has_attr(dw::DW_AT_declaration) {
            return None;
        }
        let size = unit.follow(&entry, dw::DW_AT_type, size_of_type).unwrap_or(0);
        let start = match entry.attr_value(dw::DW_AT_data_member_location) {
            // A virtual base has no fixed place.
            Some(location) => location.udata_value()?,
            None => 0,
        };
        let bytes = match (number(&entry, dw::DW_AT_bit_size), number(&entry, dw::DW_AT_bit_offset)) {
            (Some(bits), from_top) => {
                // Before DWARF 5, bits count from the top of their word.
                let first = match from_top {
                    Some(from_top) => {
                        start.checked_add(size)?.checked_mul(8)?.checked_sub(from_top)?.checked_sub(bits)?
                    }
                    None => number(&entry, dw::DW_AT_data_bit_offset)?,
                };
                first / 8..first.checked_add(bits)?.div_ceil(8)
            }
            (None, _) => start..start.checked_add(size)?,
        };
        Some(Field { entry, bytes })
    };
    children(unit, structure).into_iter().filter_map(field).collect()
}

/// `Window::size.width`. The standard library's own wrappers are left out.
fn in_structure(unit: Unit, structure: &Entry, name: &str, offset: u64, links: usize) -> Option<String> {
    let path = path_in(unit, structure, offset, links)?;
    Some(match path.rsplit_once(WRAPPED) {
        Some((_, inner)) => inner.into(),
        None if path.is_empty() => format!("padding in {name}"),
        None => format!("{name}::{}", path.trim_start_matches('.')),
    })
}

/// Stands in a path before the full name of a member of the object that a wrapper holds.
const WRAPPED: char = '\0';

/// `.size.width` or `[3].x`, and nothing for a scalar or for padding.
fn path_in(unit: Unit, kind: &Entry, offset: u64, links: usize) -> Option<String> {
    let links = links.checked_sub(1)?;
    plain(unit, kind, &|unit, kind, name| {
        if kind.tag() == dw::DW_TAG_array_type {
            return unit.follow(kind, dw::DW_AT_type, |unit, element| {
                let size = size_of_type(unit, element).filter(|size| *size > 0)?;
                Some(format!("[{}]{}", offset / size, path_in(unit, element, offset % size, links)?))
            });
        } else if !is_structure(kind) {
            return Some(String::new());
        } else if name.starts_with("__aligned_buffer<") || name.starts_with("__aligned_membuf<") {
            // This is where `make_shared` and the nodes of libstdc++'s containers keep their object.
            let held =
                children(unit, kind).into_iter().find(|each| each.tag() == dw::DW_TAG_template_type_parameter)?;
            let size = size_of_type(unit, kind)?;
            return unit
                .follow(&held, dw::DW_AT_type, |unit, held| in_block(unit, held, size, offset))
                .map(|member| format!("{WRAPPED}{member}"));
        }
        // An empty base has a byte that it shares with the first member, and bit-fields share theirs.
        let mut paths = Vec::new();
        for Field { entry, bytes } in fields(unit, kind).iter().filter(|field| field.bytes.contains(&offset)) {
            let inner =
                unit.follow(entry, dw::DW_AT_type, |unit, kind| path_in(unit, kind, offset - bytes.start, links));
            let own = unit.text(entry, dw::DW_AT_name).map_or(String::new(), |name| format!(".{name}"));
            paths.extend(Some(own + &inner.unwrap_or_default()).filter(|path| !path.is_empty()));
        }
        let others: String = paths.iter().skip(1).map(|path| format!(" or {}", path.trim_start_matches('.'))).collect();
        Some(paths.first().map_or(String::new(), |first| format!("{first}{others}")))
    })
}
