//! Symbol names as their programmers wrote them.

mod cpp;
mod libstdcxx;

use crate::text::lossy;

/// What compilers append to the copies that they make of a function.
const CLONE_SUFFIXES: [&str; 7] = ["isra", "constprop", "part", "cold", "lto_priv", "llvm", "localalias"];

/// Demangles a C++, Rust or Fortran name, and drops what compilers and linkers add to any name.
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
    // `__GI_` marks glibc's names for calls within itself.
    let plain = || name.strip_prefix("__GI_").unwrap_or(name).into();
    cpp::demangle(name).or_else(|| fortran(name)).unwrap_or_else(plain)
}

/// gfortran's `__grid_MOD_fill` as `grid::fill`, which is how gdb takes it. A submodule follows a dot.
fn fortran(symbol: &str) -> Option<String> {
    let (module, member) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    if !module.starts_with(|letter: char| letter.is_ascii_lowercase()) || member.is_empty() {
        return None;
    }
    Some(format!("{}::{member}", module.replace('.', "::")))
}

/// A name, or a pattern for one, that an earlier release printed, as [`demangle`] spells it.
pub(crate) fn respelled(name: &str) -> String {
    if let Some(name) = fortran(name) {
        return name;
    }
    match cpp::demangle(name) {
        Some(demangled) => without_parameters(&demangled).into(),
        None => cpp::tidied(name),
    }
}

/// `ns::f<int>(int) const` as `ns::f<int>`.
pub fn without_parameters(function: &str) -> &str {
    let Some(end) = function.rfind(')').filter(|end| !function[*end..].contains([':', '>', '}'])) else {
        return function;
    };
    let mut depth = 0;
    for (index, letter) in function[..=end].char_indices().rev() {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        if depth == 0 && index > 0 {
            return &function[..index];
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
            ("__grid_MOD_fill.constprop.0", "grid::fill"),
            ("__grid.edges_MOD_fill", "grid::edges::fill"),
            ("_ZN1AILm3ELj4ELln1ELb1EE1fEv", "A<3ul, 4u, -1l, true>::f()"),
        ] {
            assert_eq!(demangle(symbol.as_bytes()), name);
        }
    }

    #[test]
    fn packs_and_constructor_templates_read_as_cxxfilt_has_them() {
        for (symbol, name) in [
            ("_ZSt11make_uniqueI1TJEENSt8__detail9_MakeUniqIT_E15__single_objectEDpOT0_", "std::make_unique<T>()"),
            (
                "_ZSt11make_uniqueI1TJicEENSt8__detail9_MakeUniqIT_E15__single_objectEDpOT0_",
                "std::make_unique<T, int, char>(int&&, char&&)",
            ),
            ("_ZNKR1T1mIJEEEvDpOT_", "T::m<>() const &"),
            ("_ZN1AI1BIiEJEE5clearEv", "A<B<int> >::clear()"),
            ("_ZNSt11_Tuple_implILm1EJdEEC2IdEEOT_", "std::_Tuple_impl<1ul, double>::_Tuple_impl<double>(double&&)"),
        ] {
            assert_eq!(demangle(symbol.as_bytes()), name);
        }
    }

    #[test]
    fn an_old_spelling_becomes_the_new_one() {
        assert_eq!(respelled("std::make_unique<T, >"), "std::make_unique<T>");
        assert_eq!(respelled("Table<(unsigned long)3>::*"), "Table<3ul>::*");
        assert_eq!(respelled("__grid_MOD_*"), "grid::*");
    }

    #[test]
    fn only_the_last_list_is_parameters() {
        assert_eq!(without_parameters("(anonymous namespace)::f(void (*)(int)) const"), "(anonymous namespace)::f");
        assert_eq!(without_parameters("(anonymous namespace)::table"), "(anonymous namespace)::table");
        assert_eq!(without_parameters("run<main::{lambda(int)#1}>"), "run<main::{lambda(int)#1}>");
    }
}
