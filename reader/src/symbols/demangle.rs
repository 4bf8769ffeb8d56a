//! Symbol names as their programmers wrote them.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

use crate::text::lossy;

/// A few hundred mangled bytes can stand for gigabytes of template arguments.
const MAX_NAME_BYTES: usize = 16 << 10;
/// What compilers append to the copies that they make of a function.
const CLONE_SUFFIXES: [&str; 7] = ["isra", "constprop", "part", "cold", "lto_priv", "llvm", "localalias"];

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Demangles a C++ or Rust name, and drops what compilers and linkers add to any name.
pub fn demangle(symbol: &[u8]) -> String {
    let symbol = lossy(symbol);
    if let Ok(name) = rustc_demangle::try_demangle(&symbol) {
        return format!("{name:#}");
    }
    let mut name = symbol.split('@').next().unwrap_or_default();
    while let Some((start, suffix)) = name.rsplit_once('.') {
        if !CLONE_SUFFIXES.contains(&suffix) && suffix.parse::<u64>().is_err() {
            break;
        }
        name = start;
    }
    let mut demangled = Bounded(String::new());
    let parsed = name.starts_with("_Z").then(|| Symbol::new(name).ok()).flatten();
    match parsed.map(|symbol| symbol.structured_demangle(&mut demangled, &DemangleOptions::new().no_return_type())) {
        Some(Ok(())) => demangled.0,
        // glibc's names for calls within itself.
        _ => name.strip_prefix("__GI_").unwrap_or(name).into(),
    }
}

/// `ns::f<int>(int) const` as `ns::f<int>`.
pub fn without_parameters(function: &str) -> &str {
    let Some(end) = function.rfind(')').filter(|end| !function[*end..].contains(':')) else { return function };
    let mut depth = 0;
    for (place, letter) in function[..=end].char_indices().rev() {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        if depth == 0 && place > 0 {
            return &function[..place];
        }
    }
    function
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_written() {
        for (symbol, name) in [
            ("_Z7productPKfPf", "product(float const*, float*)"),
            ("_Z4fillIiEvPT_.isra.0", "fill<int>(int*)"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("parse.constprop.0.cold", "parse"),
            ("stdout@GLIBC_2.2.5", "stdout"),
            ("main.serve", "main.serve"),
            ("f", "f"),
        ] {
            assert_eq!(demangle(symbol.as_bytes()), name);
        }
    }

    #[test]
    fn only_the_last_list_is_parameters() {
        assert_eq!(without_parameters("(anonymous namespace)::f(void (*)(int)) const"), "(anonymous namespace)::f");
        assert_eq!(without_parameters("(anonymous namespace)::table"), "(anonymous namespace)::table");
    }
}
