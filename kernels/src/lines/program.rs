//! Runs the DWARF line programs of a cubin.
//!
//! gimli cannot, because NVIDIA keeps inlining in them: an extended opcode gives the row of the call, counted
//! from one within the sequence, and the function's name in `.debug_str`.

use gimli::{EndianSlice, LittleEndian, Reader, constants};

use crate::bytes::text;

type Input<'a> = EndianSlice<'a, LittleEndian>;

const INLINED_CALL: constants::DwLne = constants::DwLne(0x90);
const SET_FUNCTION_NAME: constants::DwLne = constants::DwLne(0x91);

#[derive(Debug, Clone, Copy, Default)]
pub struct Row {
    pub address: u64,
    pub file: u64,
    pub line: u64,
    pub column: u64,
    /// Zero unless inlined.
    pub caller: u64,
    pub name: u64,
}

/// The rows of one run of code. The last marks its end.
#[derive(Debug, Default)]
pub struct Sequence {
    /// Where in the section its first address stands, which a relocation may name.
    pub address_field: usize,
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct Program<'a> {
    folders: Vec<&'a [u8]>,
    /// Each with its folder's number.
    files: Vec<(&'a [u8], u64)>,
    /// What to add to a row's `name`.
    pub names: u64,
    pub sequences: Vec<Sequence>,
}

struct Encoding<'a> {
    instruction_bytes: u64,
    line_base: i8,
    line_range: u8,
    operand_counts: &'a [u8],
}

/// Those before any damage.
pub fn programs(section: &[u8]) -> Vec<Program<'_>> {
    let whole = Input::new(section, LittleEndian);
    let mut rest = whole;
    let next = || {
        let length = rest.read_u32().ok()?;
        let mut input = rest.split(length as usize).ok()?;
        let mut program = Program::default();
        let encoding = program.read_header(&mut input).ok()?;
        // Keep the sequences that ended.
        let _ = program.run(&encoding, input, whole);
        Some(program)
    };
    std::iter::from_fn(next).collect()
}

impl<'a> Program<'a> {
    pub fn path(&self, file: u64) -> Option<String> {
        let (name, folder) = *self.files.get((file as usize).checked_sub(1)?)?;
        Some(match (folder as usize).checked_sub(1).and_then(|index| self.folders.get(index)) {
            Some(folder) if !name.starts_with(b"/") => format!("{}/{}", text(folder), text(name)),
            _ => text(name),
        })
    }

    fn read_header(&mut self, input: &mut Input<'a>) -> gimli::Result<Encoding<'a>> {
        let version = input.read_u16()?;
        if !(2..=4).contains(&version) {
            return Err(gimli::Error::UnknownVersion(version.into()));
        }
        let length = input.read_u32()?;
        let mut header = input.split(length as usize)?;
        let instruction_bytes = header.read_u8()?.into();
        header.skip(if version == 4 { 2 } else { 1 })?;
        let (line_base, line_range, opcode_base) = (header.read_i8()?, header.read_u8()?, header.read_u8()?);
        let operand_counts = header.split(opcode_base.saturating_sub(1).into())?.slice();
        while let folder @ [_, ..] = header.read_null_terminated_slice()?.slice() {
            self.folders.push(folder);
        }
        while let name @ [_, ..] = header.read_null_terminated_slice()?.slice() {
            self.files.push((name, header.read_uleb128()?));
            header.read_uleb128()?;
            header.read_uleb128()?;
        }
        self.names = header.read_u32().unwrap_or(0).into();
        Ok(Encoding { instruction_bytes, line_base, line_range, operand_counts })
    }

    fn run(&mut self, encoding: &Encoding, mut input: Input, section: Input) -> gimli::Result<()> {
        let fresh = Row { file: 1, line: 1, ..Row::default() };
        let (mut row, mut sequence) = (fresh, Sequence::default());
        let opcode_base = (encoding.operand_counts.len() as u8).saturating_add(1);
        let advance = |row: &mut Row, steps: u64| {
            row.address = row.address.wrapping_add(steps.wrapping_mul(encoding.instruction_bytes));
        };
        let steps_of = |opcode: u8| opcode.saturating_sub(opcode_base).checked_div(encoding.line_range).unwrap_or(0);
        while !input.is_empty() {
            match constants::DwLns(input.read_u8()?) {
                constants::DwLns(0) => {
                    let length = input.read_uleb128()?;
                    let mut operands = input.split(length as usize)?;
                    match constants::DwLne(operands.read_u8()?) {
                        constants::DW_LNE_end_sequence => {
                            sequence.rows.push(std::mem::replace(&mut row, fresh));
                            self.sequences.push(std::mem::take(&mut sequence));
                        }
                        constants::DW_LNE_set_address => {
                            sequence.address_field = operands.offset_from(section);
                            row.address = operands.read_u64()?;
                        }
                        INLINED_CALL => (row.caller, row.name) = (operands.read_uleb128()?, operands.read_uleb128()?),
                        SET_FUNCTION_NAME => row.name = operands.read_uleb128()?,
                        _ => {}
                    }
                }
                constants::DwLns(special) if special >= opcode_base => {
                    let lines = special.saturating_sub(opcode_base).checked_rem(encoding.line_range).unwrap_or(0);
                    row.line = row.line.wrapping_add(lines.into()).wrapping_add_signed(encoding.line_base.into());
                    advance(&mut row, steps_of(special).into());
                    sequence.rows.push(row);
                }
                constants::DW_LNS_copy => sequence.rows.push(row),
                constants::DW_LNS_advance_pc => advance(&mut row, input.read_uleb128()?),
                constants::DW_LNS_advance_line => row.line = row.line.wrapping_add_signed(input.read_sleb128()?),
                constants::DW_LNS_set_file => row.file = input.read_uleb128()?,
                constants::DW_LNS_set_column => row.column = input.read_uleb128()?,
                constants::DW_LNS_const_add_pc => advance(&mut row, steps_of(u8::MAX).into()),
                constants::DW_LNS_fixed_advance_pc => row.address = row.address.wrapping_add(input.read_u16()?.into()),
                constants::DwLns(other) => {
                    for _ in 0..*encoding.operand_counts.get(usize::from(other).saturating_sub(1)).unwrap_or(&0) {
                        input.read_uleb128()?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Sequence {
    /// The last row at or before an address within the sequence.
    pub fn row_at(&self, address: u64) -> Option<&Row> {
        let (end, rows) = self.rows.split_last()?;
        rows.iter().rev().find(|row| row.address <= address).filter(|_| address < end.address)
    }

    pub fn caller_of(&self, row: &Row) -> Option<&Row> {
        self.rows.get((row.caller as usize).checked_sub(1)?)
    }
}
