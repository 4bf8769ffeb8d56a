//! C++ names, as `c++filt` prints them but for the return type.
//!
//! cpp_demangle gives the name, which is therefore the same on every machine, as suppressions need. It
//! garbles the parameters of variadic templates and of constructor templates, so a template's parameters
//! come from libstdc++'s demangler. That one has no bound on its output, and sees only what passed ours.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

use super::{libstdcxx, without_parameters};

/// A few hundred mangled bytes can stand for gigabytes of template arguments.
const MAX_NAME_BYTES: usize = 16 << 10;
/// cpp_demangle prints a literal with a cast, where C++ has a suffix.
const LITERALS: [(&str, &str); 5] = [
    ("(unsigned int)", "u"),
    ("(long)", "l"),
    ("(unsigned long)", "ul"),
    ("(long long)", "ll"),
    ("(unsigned long long)", "ull"),
];

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

fn print(symbol: &Symbol<&[u8]>, options: DemangleOptions) -> Option<String> {
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &options).ok()?;
    Some(tidied(&text.0))
}

pub(super) fn demangle(mangled: &str) -> Option<String> {
    if !mangled.starts_with("_Z") {
        return None;
    }
    let (symbol, unparsed) = Symbol::with_tail(mangled.as_bytes()).ok()?;
    let demangled = print(&symbol, DemangleOptions::new().no_return_type())?;
    let name = without_parameters(&demangled);
    match (name.ends_with('>'), unparsed) {
        (false, []) => Some(demangled),
        (false, _) => None,
        (true, []) => {
            let parameters = print(&symbol, DemangleOptions::new()).and_then(|_| parameters(mangled));
            Some(parameters.map(|parameters| format!("{name}{parameters}")).unwrap_or(demangled))
        }
        // An expression in the template's signature is beyond cpp_demangle.
        (true, _) => Some(format!("{name}(...)")),
    }
}

/// A function template's parameter list, and what follows it.
fn parameters(mangled: &str) -> Option<String> {
    let whole = libstdcxx::demangle(mangled)?;
    let (start, parameters) = whole.split_at(without_parameters(&whole).len());
    // In a template that returns a function pointer, the last list is that pointer's.
    Some(parameters.into()).filter(|_| start.ends_with('>'))
}

/// Numba tags each function with a number and a hash of its options: `k[abi:v1][abi:cw51cXTL...]`.
fn without_numbas_tags(name: &str) -> String {
    let strip = |(start, rest): (&str, &str)| {
        let hash = rest.trim_start_matches(|letter: char| letter.is_ascii_digit()).strip_prefix("][abi:")?;
        Some(format!("{start}{}", hash.split_once(']')?.1))
    };
    name.split_once("[abi:v").and_then(strip).unwrap_or_else(|| name.into())
}

/// Drops Numba's tags and the comma that an empty pack leaves, and gives literals their suffixes.
pub(super) fn tidied(name: &str) -> String {
    let mut name = without_numbas_tags(name);
    while name.contains(", >") {
        name = name.replace(">, >", "> >").replace(", >", ">");
    }
    LITERALS.iter().fold(name, |name, (cast, suffix)| with_suffixes(&name, cast, suffix))
}

fn with_suffixes(name: &str, cast: &str, suffix: &str) -> String {
    let mut pieces = name.split(cast);
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|letter: char| letter == '-' || letter.is_ascii_digit());
        match &piece[..piece.len() - rest.len()] {
            "" => result.extend([cast, rest]),
            number => result.extend([number, suffix, rest]),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbas_tags_are_dropped() {
        assert_eq!(demangle("_ZN8__main__5scaleB2v1B12cw51cXTLSUwvEi").unwrap(), "__main__::scale(int)");
        assert_eq!(demangle("_Z4nameB5cxx11i").unwrap(), "name[abi:cxx11](int)");
        assert_eq!(demangle("_Z4nameB7v160000i").unwrap(), "name[abi:v160000](int)");
    }
}
