//! Parses printf and scanf formats, as far as is needed to find the pointers among their arguments.
//! A conversion that is not glibc's own ends the parse: what it takes from the list is unknown.

use std::iter::Peekable;

use crate::arch::variadic::Class;
use crate::hooks::row::WIDE;

/// A number in a printf conversion, or the index of the argument that holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Amount {
    Given(usize),
    Argument(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Printed {
    Value(Class),
    String {
        unit: usize,
        precision: Option<Amount>,
    },
    /// `%n`, which writes this many bytes.
    Count(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scanned {
    /// A number or a pointer: so many bytes.
    Fixed(usize),
    /// `%c`: this many bytes, or fewer if the input ends.
    Characters(usize),
    /// `%s` or `%[`: at most `width` characters and a terminator.
    Text { unit: usize, width: Option<usize> },
    /// `%n`, which the result does not count: so many bytes.
    Count(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Size {
    Char,
    Short,
    Int,
    Long,
    LongLong,
    /// `L` or `q`.
    Longest,
}

impl Size {
    const OF_64_BITS: Self = if libc::c_long::BITS == 64 { Self::Long } else { Self::LongLong };

    fn of_integer(self) -> usize {
        match self {
            Self::Char => 1,
            Self::Short => 2,
            Self::Int => 4,
            Self::Long => size_of::<libc::c_long>(),
            Self::LongLong | Self::Longest => 8,
        }
    }

    fn of_float(self) -> usize {
        match self {
            Self::Char | Self::Short | Self::Int => 4,
            Self::Long => 8,
            // A long double has ten bytes, and padding.
            Self::LongLong | Self::Longest => 10,
        }
    }

    fn of_character(self) -> usize {
        if matches!(self, Self::Long | Self::LongLong | Self::Longest) { WIDE } else { 1 }
    }
}

/// What the running glibc makes of a printf format.
#[derive(Clone, Copy)]
pub struct Printf {
    /// Says whether it is 2.`minor` or later.
    pub is_at_least: fn(u32) -> bool,
    /// It has a second parser, for which `L` and `q` matter only to floats. That takes over at the first
    /// position in a format, and parses all formats once the program has registered an extension.
    pub uses_second_parser: bool,
}

struct Parser<I: Iterator<Item = u32>> {
    characters: Peekable<I>,
    next_argument: usize,
    has_met_position: bool,
}

impl<I: Iterator<Item = u32>> Parser<I> {
    fn accept(&mut self, wanted: &[u8]) -> Option<u8> {
        self.characters
            .next_if(|character| u8::try_from(*character).is_ok_and(|byte| wanted.contains(&byte)))
            .map(|character| character as u8)
    }

    fn number(&mut self) -> Option<usize> {
        std::iter::from_fn(|| self.accept(b"0123456789"))
            .map(|digit| usize::from(digit - b'0'))
            .reduce(|number, digit| number.saturating_mul(10).saturating_add(digit))
    }

    /// Parses `3$` as an argument's index. A number without the dollar is returned second.
    fn position(&mut self) -> (Option<usize>, Option<usize>) {
        match self.number() {
            Some(number @ 1..) if self.accept(b"$").is_some() => {
                self.has_met_position = true;
                (Some(number - 1), None)
            }
            number => (None, number),
        }
    }

    fn argument(&mut self, position: Option<usize>) -> usize {
        position.unwrap_or_else(|| {
            self.next_argument += 1;
            self.next_argument - 1
        })
    }

    /// `None` for one that is not valid.
    fn size(&mut self, has_widths: impl Fn() -> bool) -> Option<Size> {
        Some(match self.accept(b"hlLqjzZtw") {
            None => Size::Int,
            Some(b'h') => self.accept(b"h").map_or(Size::Short, |_| Size::Char),
            Some(b'l') => self.accept(b"l").map_or(Size::Long, |_| Size::LongLong),
            Some(b'L' | b'q') => Size::Longest,
            Some(b'w') if has_widths() => self.width_in_bits()?,
            Some(b'w') => return None,
            Some(b'j') => Size::OF_64_BITS,
            Some(_) => Size::Long,
        })
    }

    /// C23's `w32`, or `wf32` for the fastest type with so many bits.
    fn width_in_bits(&mut self) -> Option<Size> {
        let is_fastest = self.accept(b"f").is_some();
        match self.number()? {
            8 => Some(Size::Char),
            16 | 32 if is_fastest => Some(Size::Long),
            16 => Some(Size::Short),
            32 => Some(Size::Int),
            64 => Some(Size::OF_64_BITS),
            _ => None,
        }
    }

    fn next_conversion(&mut self) -> Option<()> {
        self.characters.find(|character| *character == u32::from(b'%')).map(drop)
    }

    fn amount(&mut self, visit: &mut impl FnMut(usize, Printed)) -> Option<Amount> {
        if self.accept(b"*").is_none() {
            return self.number().map(Amount::Given);
        }
        let position = self.position().0;
        let index = self.argument(position);
        visit(index, Printed::Value(Class::Integer));
        Some(Amount::Argument(index))
    }

    fn print(&mut self, libc: Printf, visit: &mut impl FnMut(usize, Printed)) -> Option<()> {
        self.next_conversion()?;
        let position = self.position().0;
        while self.accept(b"-+ #0'I").is_some() {}
        self.amount(visit);
        let precision = self.accept(b".").map(|_| self.amount(visit).unwrap_or(Amount::Given(0)));
        let given = self.size(|| (libc.is_at_least)(38))?;
        let is_ignored = given == Size::Longest && (libc.uses_second_parser || self.has_met_position);
        let size = if is_ignored { Size::Int } else { given };
        let printed = match self.accept(b"diouxXbBcCpeEfFgGaAsSnm%")? {
            b'm' | b'%' => return Some(()),
            b'b' | b'B' if !(libc.is_at_least)(35) => return None,
            // Only where a `long long` is more than a `long` do both parsers tell it by `L`.
            b'n' if Size::OF_64_BITS == Size::LongLong => Printed::Count(given.of_integer()),
            b'n' => Printed::Count(size.of_integer()),
            b's' => Printed::String { unit: size.of_character(), precision },
            b'S' => Printed::String { unit: WIDE, precision },
            float if b"eEfFgGaA".contains(&float) => {
                Printed::Value(if matches!(given, Size::LongLong | Size::Longest) {
                    Class::LongDouble
                } else {
                    Class::Double
                })
            }
            b'c' | b'C' | b'p' => Printed::Value(Class::Integer),
            _ if matches!(given, Size::LongLong | Size::Longest) => Printed::Value(Class::LongLong),
            _ => Printed::Value(Class::Integer),
        };
        visit(self.argument(position), printed);
        Some(())
    }

    /// Returns `Some(None)` at the format's end, and `None` for a conversion that it does not know.
    fn scan(&mut self, a_allocates: bool) -> Option<Option<(usize, Scanned)>> {
        while self.next_conversion().is_some() {
            let (position, early_width) = self.position();
            let flags: Vec<_> = std::iter::from_fn(|| self.accept(b"*'I")).collect();
            let width = early_width.or_else(|| self.number()).filter(|width| *width > 0);
            let mut allocates = self.accept(b"m").is_some();
            // A libc without widths stops at one, and assigns nothing more.
            let size = self.size(|| true)?;
            let mut conversion = self.accept(b"diouxXbpeEfFgGaAsScCn[%")?;
            if let Some(text) = (a_allocates && conversion == b'a').then(|| self.accept(b"sS[")).flatten() {
                (conversion, allocates) = (text, true);
            }
            if conversion == b'[' {
                self.accept(b"^");
                self.accept(b"]");
                self.characters.find(|character| *character == u32::from(b']'))?;
            }
            let unit = if conversion.is_ascii_uppercase() { WIDE } else { size.of_character() };
            let scanned = match conversion {
                _ if conversion == b'%' || flags.contains(&b'*') => continue,
                _ if allocates || conversion == b'p' => Scanned::Fixed(size_of::<usize>()),
                b'n' => Scanned::Count(size.of_integer()),
                b's' | b'S' | b'[' => Scanned::Text { unit, width },
                b'c' | b'C' => Scanned::Characters(unit.saturating_mul(width.unwrap_or(1))),
                float if b"eEfFgGaA".contains(&float) => Scanned::Fixed(size.of_float()),
                _ => Scanned::Fixed(size.of_integer()),
            };
            return Some(Some((self.argument(position), scanned)));
        }
        Some(None)
    }
}

/// Visits each argument's index and use, in the format's order.
pub fn parse_printf(format: impl Iterator<Item = u32>, libc: Printf, mut visit: impl FnMut(usize, Printed)) {
    let mut parser = Parser { characters: format.peekable(), next_argument: 0, has_met_position: false };
    while parser.print(libc, &mut visit).is_some() {}
}

/// `a_allocates` is the old GNU meaning of `%as`. Returns `None` unless the whole format is understood.
pub fn parse_scanf(format: impl Iterator<Item = u32>, a_allocates: bool) -> Option<Vec<(usize, Scanned)>> {
    let (mut parser, mut found) =
        (Parser { characters: format.peekable(), next_argument: 0, has_met_position: false }, Vec::new());
    while let Some(conversion) = parser.scan(a_allocates)? {
        found.push(conversion);
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTEGER: Printed = Printed::Value(Class::Integer);

    const RECENT: Printf = Printf { is_at_least: |_| true, uses_second_parser: false };
    const NARROW_STRING: Printed = Printed::String { unit: 1, precision: None };

    fn printed(format: &str) -> Vec<(usize, Printed)> {
        printed_by(RECENT, format)
    }

    fn printed_by(libc: Printf, format: &str) -> Vec<(usize, Printed)> {
        let mut found = Vec::new();
        parse_printf(format.chars().map(u32::from), libc, |index, printed| found.push((index, printed)));
        found
    }

    #[test]
    fn printf_takes_widths_and_precisions_from_the_list() {
        let string = Printed::String { unit: 1, precision: Some(Amount::Argument(1)) };
        let rest = [(3, Printed::Value(Class::LongDouble)), (4, Printed::Count(1)), (5, INTEGER)];
        assert_eq!(
            printed("%% %m %-*.*s %05.1Lf%hhn %08zu"),
            [&[(0, INTEGER), (1, INTEGER), (2, string)], &rest[..]].concat()
        );
    }

    #[test]
    fn printf_follows_positions_and_stops_at_the_unknown() {
        let wide = Printed::String { unit: WIDE, precision: Some(Amount::Given(0)) };
        assert_eq!(printed("%2$*1$.ls %Y %3$s"), [(0, INTEGER), (1, wide)]);
    }

    #[test]
    fn widths_in_bits_need_a_libc_that_has_them() {
        let counts = [(1, Printed::Count(2)), (2, Printed::Count(size_of::<libc::c_long>()))];
        assert_eq!(printed("%w32d %w16n %wf16n %s"), [(0, INTEGER), counts[0], counts[1], (3, NARROW_STRING)]);
        assert_eq!(printed("%w24d %s"), []);
        assert_eq!(printed_by(Printf { is_at_least: |minor| minor <= 36, ..RECENT }, "%b %w32d %s"), [(0, INTEGER)]);
        let scanned = parse_scanf("%w8d %wf8u %w64x".chars().map(u32::from), false);
        assert_eq!(scanned, Some(vec![(0, Scanned::Fixed(1)), (1, Scanned::Fixed(1)), (2, Scanned::Fixed(8))]));
    }

    #[test]
    fn the_second_parser_takes_the_longest_size_only_for_floats() {
        assert_eq!(printed("%Ls"), [(0, Printed::String { unit: WIDE, precision: None })]);
        let long_double = Printed::Value(Class::LongDouble);
        assert_eq!(printed("%2$Ls %1$qn %3$Lf"), [(1, NARROW_STRING), (0, Printed::Count(4)), (2, long_double)]);
        assert_eq!(printed_by(Printf { uses_second_parser: true, ..RECENT }, "%qs"), [(0, NARROW_STRING)]);
    }

    #[test]
    fn scanf_sizes_each_destination() {
        let found = parse_scanf("%hd %*s %7[^]%d] %lf %3c %ms%n %as".chars().map(u32::from), true).unwrap();
        let text = Scanned::Text { unit: 1, width: Some(7) };
        let expected = [
            Scanned::Fixed(2),
            text,
            Scanned::Fixed(8),
            Scanned::Characters(3),
            Scanned::Fixed(8),
            Scanned::Count(4),
            Scanned::Fixed(8),
        ];
        assert_eq!(found, expected.into_iter().enumerate().collect::<Vec<_>>());
        assert_eq!(parse_scanf("%as".chars().map(u32::from), false), Some(vec![(0, Scanned::Fixed(4))]));
        assert_eq!(parse_scanf("%d %Y".chars().map(u32::from), false), None);
    }
}
