//! The three forms in which a code object has mapped its instructions to lines.

#![forbid(unsafe_code)]

#[derive(Clone, Copy)]
pub enum Encoding {
    /// 3.9: pairs of the bytes to the next line's start, and the change of line there.
    Starts,
    /// 3.10: pairs of a range's bytes, and its change of line.
    Ranges,
    /// From 3.11: entries of several forms, whose first byte alone has its top bit set.
    Locations,
}

impl Encoding {
    /// How far the line of the instruction at this byte is from the code's first line. `Some(None)` is an
    /// instruction that the compiler has given no line, and `None` one that the table ends before.
    pub fn line_at(self, table: impl Iterator<Item = u8>, offset: usize) -> Option<Option<i32>> {
        match self {
            Self::Starts => Some(Some(in_starts(table, offset))),
            Self::Ranges => in_ranges(table, offset),
            Self::Locations => in_locations(table, offset),
        }
    }
}

fn pairs(mut table: impl Iterator<Item = u8>) -> impl Iterator<Item = (usize, i8)> {
    std::iter::from_fn(move || Some((usize::from(table.next()?), table.next()? as i8)))
}

fn in_starts(table: impl Iterator<Item = u8>, offset: usize) -> i32 {
    let (mut start, mut line) = (0, 0i32);
    for (distance, change) in pairs(table) {
        start += distance;
        if start > offset {
            break;
        }
        line = line.wrapping_add(change.into());
    }
    line
}

fn in_ranges(table: impl Iterator<Item = u8>, offset: usize) -> Option<Option<i32>> {
    let (mut end, mut line) = (0, 0i32);
    for (length, change) in pairs(table) {
        let has_line = change != i8::MIN;
        if has_line {
            line = line.wrapping_add(change.into());
        }
        end += length;
        if end > offset {
            return Some(has_line.then_some(line));
        }
    }
    None
}

fn in_locations(mut table: impl Iterator<Item = u8>, offset: usize) -> Option<Option<i32>> {
    const INSTRUCTION_BYTES: usize = 2;
    const NO_LINE: u8 = 15;
    let (mut end, mut line) = (0, 0i32);
    loop {
        let head = table.find(|byte| byte & 0x80 != 0)?;
        let form = head >> 3 & 15;
        line = line.wrapping_add(match form {
            10..=12 => i32::from(form - 10),
            13 | 14 => signed_number(&mut table)?,
            _ => 0,
        });
        end += INSTRUCTION_BYTES * (usize::from(head & 7) + 1);
        if end > offset {
            return Some((form != NO_LINE).then_some(line));
        }
    }
}

/// Six bits a byte, the lowest first, with a seventh that says that more follow. The lowest of all is the sign.
fn signed_number(table: &mut impl Iterator<Item = u8>) -> Option<i32> {
    let mut value = 0u32;
    for shift in (0..u32::BITS).step_by(6) {
        let byte = table.next()?;
        value |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            let size = (value >> 1) as i32;
            return Some(if value & 1 == 0 { size } else { -size });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines<const N: usize>(encoding: Encoding, table: &[u8], offsets: [usize; N]) -> [Option<Option<i32>>; N] {
        offsets.map(|offset| encoding.line_at(table.iter().copied(), offset))
    }

    #[test]
    fn starts_may_jump_far_and_go_back() {
        let found = lines(Encoding::Starts, &[0, 1, 6, 127, 0, 73, 255, 0, 45, 0xfe], [0, 4, 6, 304, 306]);
        assert_eq!(found, [1, 1, 201, 201, 199].map(|line| Some(Some(line))));
    }

    #[test]
    fn a_range_may_be_empty_or_have_no_line() {
        let found = lines(Encoding::Ranges, &[6, 1, 0, 127, 4, 73, 2, 0x80, 2, 0xfe], [4, 6, 10, 12, 14]);
        assert_eq!(found, [Some(Some(1)), Some(Some(201)), Some(None), Some(Some(199)), None]);
    }

    #[test]
    fn locations_skip_their_columns() {
        let head = |form: u8, instructions: u8| 0x80 | form << 3 | (instructions - 1);
        let table = [head(11, 2), 4, 9, head(3, 1), 7, head(14, 1), 64 | 16, 6, 0, 1, 2, head(15, 1), head(13, 8), 5];
        let found = lines(Encoding::Locations, &table, [2, 4, 6, 8, 24, 26]);
        assert_eq!(found, [Some(Some(1)), Some(Some(1)), Some(Some(201)), Some(None), Some(Some(199)), None]);
    }
}
