//! `strtol`, `strtod` and their families, which read up to the first character that is not part of the number.

use std::iter::Peekable;

use super::reads;
use crate::hooks::boundary::{Invocation, Next, Pointer, relatives};

/// Counts the characters that any such call must look at. Forms that it does not know, such as `inf` or
/// `0x1p3`, make it stop early.
struct Reader<I: Iterator<Item = u32>> {
    characters: Peekable<I>,
    accepted: usize,
}

impl<I: Iterator<Item = u32>> Reader<I> {
    fn accept(&mut self, is_wanted: impl Fn(char) -> bool) -> bool {
        let found = self.characters.next_if(|code| char::from_u32(*code).is_some_and(&is_wanted)).is_some();
        // rustc 1.95 loses the count in a loop if this is written as adding `usize::from(found)`.
        if found {
            self.accepted += 1;
        }
        found
    }

    fn sign(&mut self) {
        self.accept(|character| matches!(character, '+' | '-'));
    }

    fn digits(&mut self, base: u32) -> bool {
        std::iter::repeat_with(|| self.accept(|character| character.is_digit(base))).take_while(|is| *is).count() > 0
    }

    fn after_sign(characters: I) -> Self {
        let mut reader = Self { characters: characters.peekable(), accepted: 0 };
        while reader.accept(|character| matches!(character, ' ' | '\t'..='\r')) {}
        reader.sign();
        reader
    }
}

fn integer_reach(characters: impl Iterator<Item = u32>, base: u32) -> usize {
    let mut reader = Reader::after_sign(characters);
    let has_zero = matches!(base, 0 | 16) && reader.accept(|character| character == '0');
    let is_hexadecimal = has_zero && reader.accept(|character| matches!(character, 'x' | 'X'));
    reader.digits(match base {
        _ if is_hexadecimal => 16,
        0 if has_zero => 8,
        0 => 10,
        base => base,
    });
    reader.accepted + 1
}

fn float_reach(characters: impl Iterator<Item = u32>, point: char) -> usize {
    let mut reader = Reader::after_sign(characters);
    let has_digits = reader.digits(10) | (reader.accept(|character| character == point) && reader.digits(10));
    if has_digits && reader.accept(|character| matches!(character, 'e' | 'E')) {
        reader.sign();
        reader.digits(10);
    }
    reader.accepted + 1
}

pub fn integer(call: &Invocation, text: Pointer, base: u32) -> Next {
    // With any other base the call fails unread.
    if !matches!(base, 0 | 2..=36) {
        return Next::Forward;
    }
    reads::prefix(call, text, integer_reach(call.characters(text), base))
}

pub fn float(call: &Invocation, text: Pointer) -> Next {
    let point = Some(relatives::decimal_point()).filter(u8::is_ascii).map_or('0', char::from);
    reads::prefix(call, text, float_reach(call.characters(text), point))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> impl Iterator<Item = u32> {
        text.chars().map(u32::from).chain(std::iter::repeat_with(|| panic!("read past the end")))
    }

    #[test]
    fn reads_one_character_past_the_number_and_no_further() {
        for (number, base) in
            [(" -12,", 10), ("0x1fg", 0), ("0x1fg", 16), ("0178", 0), ("0x", 10), ("zz!", 36), ("x", 0)]
        {
            assert_eq!(integer_reach(text(number), base), number.len(), "{number}");
        }
        for number in ["\t+1.5e-3;", "1,", ".5.", ".e", "1ex", "i"] {
            assert_eq!(float_reach(text(number), '.'), number.len(), "{number}");
        }
        assert_eq!(float_reach(text("1."), ','), 2);
    }
}
