//! A cubin's line tables. `.debug_line` leads from code to the source, and `.nv_debug_line_sass` from code to PTX.

use std::collections::BTreeMap;

use super::program::{Program, Row, Sequence, programs};
use super::{CubinText, Frame, MOST_FRAMES, ending_in};
use crate::bytes::{text, u32_at, u64_at, until_zero};
use crate::elf::{Elf, Symbol};

const RELOCATIONS_WITH_ADDENDS: u32 = 4;
const RELOCATIONS: u32 = 9;

/// Until a cubin is loaded, each function's code counts from zero in a section of its own.
#[derive(Clone, Copy, Default)]
struct Code {
    section: Option<usize>,
    address: u64,
}

struct LineTable<'a> {
    programs: Vec<Program<'a>>,
    /// What relocations would add, by the offset of the field.
    bases: BTreeMap<usize, Code>,
}

impl<'a> LineTable<'a> {
    fn read(cubin: &Elf<'a>, name: &str, is_loaded: bool) -> Option<Self> {
        let (section, symbols) = (cubin.named(name)?, cubin.symbols());
        let base = |entry: &[u8]| {
            let symbol = symbols.get(u32_at(entry, 12)? as usize)?;
            let address = symbol.value.wrapping_add(u64_at(entry, 16).unwrap_or(0));
            Some((u64_at(entry, 0)? as usize, Code { section: Some(symbol.section), address }))
        };
        let relocations = cubin.sections().filter(|each| {
            !is_loaded && matches!(each.kind, RELOCATIONS | RELOCATIONS_WITH_ADDENDS) && each.info == section.index
        });
        let bases = relocations.take(2).flat_map(|each| each.entries()).filter_map(base).collect();
        Some(Self { programs: programs(section.data), bases })
    }

    fn sequences(&self) -> impl Iterator<Item = (&Program<'a>, &Sequence, Code)> {
        let base = |sequence: &Sequence| self.bases.get(&sequence.address_field).copied().unwrap_or_default();
        self.programs
            .iter()
            .flat_map(move |program| program.sequences.iter().map(move |each| (program, each, base(each))))
    }

    fn frames(&self, cubin: &Elf, code: Code) -> Option<Vec<Frame>> {
        let (program, sequence, row) = self.sequences().find_map(|(program, sequence, base)| {
            let address = code.address.checked_sub(base.address).filter(|_| base.section == code.section)?;
            Some((program, sequence, sequence.row_at(address)?))
        })?;
        let names = cubin.named(".debug_str").map_or(&[][..], |section| section.data);
        let frame = |row: &Row| Frame {
            function: text(until_zero(
                names.get(program.names.saturating_add(row.name) as usize..).unwrap_or_default(),
            )),
            file: program.path(row.file).unwrap_or_default(),
            line: row.line as u32,
            column: row.column as u32,
            is_inlined: row.caller != 0,
        };
        Some(std::iter::successors(Some(row), |row| sequence.caller_of(row)).take(MOST_FRAMES).map(frame).collect())
    }
}

/// The innermost function around an address, in a cubin that the driver has relocated.
pub fn function_at_address(cubin: &Elf, address: u64) -> Option<(String, u64)> {
    let offset = |symbol: &Symbol| address.checked_sub(symbol.value).filter(|offset| *offset < symbol.size);
    let symbols = cubin.symbols();
    let symbol =
        symbols.iter().filter(|each| each.is_function && offset(each).is_some()).min_by_key(|each| each.size)?;
    // A function that was placed within its caller is named `$caller$function`.
    let name = text(symbol.name);
    let own = name.strip_prefix('$').and_then(|both| both.split_once('$')).map_or(&*name, |(_, own)| own);
    Some((own.to_owned(), offset(symbol)?))
}

/// For a cubin that the driver has relocated. Empty if the address is not in it.
pub fn frames_at_address(cubin: &Elf, address: u64) -> Vec<Frame> {
    let Some((function, _)) = function_at_address(cubin, address) else { return Vec::new() };
    let table = LineTable::read(cubin, ".debug_line", true);
    let frames = table.and_then(|table| table.frames(cubin, Code { section: None, address }));
    ending_in(&function, frames.unwrap_or_default())
}

/// The frames of the machine code that was made from the PTX at `position`.
pub fn frames_of_text(source: &CubinText, ptx: &str, position: usize) -> Option<Vec<Frame>> {
    let cubin = Elf::parse(&source.cubin)?;
    let table = LineTable::read(&cubin, ".nv_debug_line_sass", false)?;
    let mut code_by_line = BTreeMap::new();
    for (program, sequence, base) in table.sequences() {
        // Linked code has several texts, which the rows name as their files.
        let is_ours = |row: &&Row| program.path(row.file).is_none_or(|file| file.ends_with(&source.section));
        for row in sequence.rows.split_last().into_iter().flat_map(|(_, rows)| rows).filter(is_ours) {
            code_by_line.entry(row.line).or_insert(Code { address: base.address.wrapping_add(row.address), ..base });
        }
    }
    // An access that was merged with another has no code. A blank line stands where a `.loc` stood, so the lines
    // between two blank ones share their source.
    let (before, after) = ptx.split_at_checked(position)?;
    let line = before.split('\n').count() as u64;
    let back = before.rsplit('\n').skip(1).take_while(|line| !line.is_empty()).count() as u64;
    let forward = after.split('\n').take_while(|line| !line.is_empty()).count() as u64;
    let nearest = |lines: std::ops::Range<u64>| code_by_line.range(lines).min_by_key(|(each, _)| each.abs_diff(line));
    let same_source = line.saturating_sub(back)..line.saturating_add(forward);
    // Inline assembly is set off by comments, which became blank lines too.
    let (_, code) = nearest(same_source).or_else(|| nearest(line.saturating_sub(32)..line))?;
    LineTable::read(&cubin, ".debug_line", false)?.frames(&cubin, *code)
}
