//! Finds a frame's function, file and line in its code object.

#![forbid(unsafe_code)]

use super::layout::{BYTES_CONTENT, LENGTH, Layout, Position, STRING_STATE};
use super::memory::Memory;

/// Longer names are cut off, so that a line always fits a record.
const MOST_LETTERS: usize = 2048;
const MOST_TABLE_BYTES: usize = 1 << 26;

/// A live code object.
pub struct CodeObject<'a> {
    pub address: usize,
    pub layout: &'a Layout,
    pub memory: Memory,
}

/// What a frame is doing.
pub enum Progress {
    /// Python's own tracebacks leave such a frame out.
    BeingSetUp,
    /// 0 for an instruction that has no line.
    AtLine(u32),
}

impl CodeObject<'_> {
    /// `position` is the low half of the frame's. `None` if that is not in this code.
    pub fn progress(&self, position: u32) -> Option<Progress> {
        let Self { address, layout, memory } = *self;
        let offset = match layout.position_kind {
            Position::Index(unit) => i64::from(position as i32) * unit as i64,
            Position::Address { first_traceable } => {
                let offset = i64::from(position.wrapping_sub(address.wrapping_add(layout.code_size) as u32) as i32);
                if (-2..2 * i64::from(memory.integer(address, first_traceable))).contains(&offset) {
                    return Some(Progress::BeingSetUp);
                }
                offset
            }
        };
        let first_line = memory.integer(address, layout.first_line);
        if (-2..0).contains(&offset) {
            return Some(Progress::AtLine(u32::try_from(first_line).unwrap_or(0)));
        }
        let table = memory.word(address, layout.line_table);
        let table = memory.bytes(table.wrapping_add(BYTES_CONTENT), memory.word(table, LENGTH).min(MOST_TABLE_BYTES));
        // Tools that make code objects may give them no table, or a short one.
        let distance = layout.encoding.line_at(table, usize::try_from(offset).ok()?).flatten();
        let line = distance.and_then(|distance| u32::try_from(first_line.checked_add(distance)?).ok());
        Some(Progress::AtLine(line.unwrap_or(0)))
    }

    /// With its class from 3.11 on.
    pub fn function(&self) -> Vec<u8> {
        self.text(self.layout.name)
    }

    pub fn file(&self) -> Vec<u8> {
        self.text(self.layout.file)
    }

    /// The string that a field points to, in UTF-8. Empty for an instance of a subclass, which has another layout.
    fn text(&self, field: usize) -> Vec<u8> {
        let string = self.memory.word(self.address, field);
        let state = self.memory.byte(string, STRING_STATE);
        let (width, is_compact, is_ascii) = (usize::from(state >> 2 & 7), state & 32 != 0, state & 64 != 0);
        if !is_compact || ![1, 2, 4].contains(&width) {
            return Vec::new();
        }
        let start = string.wrapping_add(self.layout.string_headers[usize::from(!is_ascii)]);
        let letters = self.memory.word(string, LENGTH).min(MOST_LETTERS);
        let units: Vec<u8> = self.memory.bytes(start, width * letters).collect();
        if is_ascii { units } else { to_utf8(&units, width) }
    }
}

/// Python gives a path's bytes that are not UTF-8 as lone surrogates, which become those bytes again.
fn to_utf8(units: &[u8], width: usize) -> Vec<u8> {
    let mut text = Vec::new();
    for unit in units.chunks(width) {
        let letter = unit.iter().rev().fold(0, |letter, byte| letter << 8 | u32::from(*byte));
        if (0xdc80..=0xdcff).contains(&letter) {
            text.push(letter as u8);
        } else {
            let letter = char::from_u32(letter).unwrap_or(char::REPLACEMENT_CHARACTER);
            text.extend(letter.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_of_each_width_become_utf8() {
        assert_eq!(to_utf8(b"caf\xe9", 1), "café".as_bytes());
        assert_eq!(to_utf8(&[0x61, 0, 0xbb, 0x03, 0xff, 0xdc], 2), b"a\xce\xbb\xff");
        assert_eq!(to_utf8(&[0x0d, 0xf4, 0x01, 0], 4), "🐍".as_bytes());
    }
}
