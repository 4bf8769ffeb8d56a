//! The module's variables. A twin has none of its own: each name becomes a register that holds the original's
//! address. Constant memory is reached through its global address, since a module sees only its own bank.

use std::collections::BTreeMap;
use std::ops::Range;

use super::output::emit;
use crate::error::{Error, Result};
use crate::ptx::{Function, Meaning, Space, Unit, Variable, is_name};

pub type Resolver<'r> = dyn FnMut(&str) -> Option<Range<u64>> + 'r;

/// What compilers call their literals and tables. Nothing writes these, so a copy will do.
const LITERALS: [&str; 6] = ["$str", "__unnamed_", "__const_", "__cudart_", "_$_str", "__PRETTY_FUNCTION__"];

pub struct Binding {
    /// A number, or the name of a copy.
    pub address: String,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Variables<'a> {
    pub declarations: String,
    pub shared: BTreeMap<&'a str, Variable<'a>>,
    bound: BTreeMap<&'a str, Binding>,
}

impl<'a> Variables<'a> {
    pub fn bind(unit: &'a Unit, functions: &[Function<'a>], resolve: &mut Resolver) -> Result<Self> {
        let mut variables = Self::default();
        for (_, symbol) in functions.iter().flat_map(|function| function.symbols.iter()) {
            let Meaning::Outer(variable) = symbol.meaning else { continue };
            match variable.space {
                Space::Shared => drop(variables.shared.insert(variable.name, variable)),
                Space::Global | Space::Constant if variables.bound.contains_key(variable.name) => {}
                Space::Global | Space::Constant => {
                    let binding = match resolve(variable.name) {
                        Some(Range { start, end }) => {
                            Binding { address: format!("{start:#x}"), bytes: end.saturating_sub(start) }
                        }
                        None => variables
                            .copy(unit, &variable)
                            .ok_or_else(|| Error::HiddenVariable(variable.name.into()))?,
                    };
                    variables.bound.insert(variable.name, binding);
                }
                _ => return Err(Error::Unsupported("a local variable outside any function")),
            }
        }
        // In the original's order, which decides where each lies.
        let mut shared: Vec<_> = variables.shared.values().collect();
        shared.sort_by_key(|variable| unit.item(variable.name).map(|item| item.span.start));
        for variable in shared {
            emit!(variables.declarations, "{}", declaration(variable, variable.name));
        }
        Ok(variables)
    }

    fn copy(&mut self, unit: &Unit, variable: &Variable) -> Option<Binding> {
        let mut tokens = unit.lexer(&unit.item(variable.name)?.span);
        tokens.find(|token| *token == "=").filter(|_| LITERALS.iter().any(|stem| variable.name.starts_with(stem)))?;
        let values = tokens.until(";").filter(|values| !values.iter().any(|token| is_name(token)))?;
        let (name, Variable { alignment, element, .. }) = (format!("cutrace_copy{}", self.bound.len()), variable);
        let shape = if values.first() == Some(&"{") { format!("[{}]", variable.elements()?) } else { String::new() };
        emit!(self.declarations, ".global .align {alignment} {element} {name}{shape} = {};", values.concat());
        Some(Binding { address: name, bytes: variable.bytes })
    }

    pub fn binding(&self, name: &str) -> Option<&Binding> {
        self.bound.get(name)
    }
}

/// For a shared or local variable.
pub fn declaration(variable: &Variable, name: &str) -> String {
    let Variable { alignment, bytes, .. } = variable;
    match variable.space {
        _ if variable.is_dynamic() => format!(".extern .shared .align {alignment} .b8 {name}[];"),
        Space::Shared => format!(".shared .align {alignment} .b8 {name}[{}];", bytes.max(&1)),
        _ => format!(".local .align {alignment} .b8 {name}[{}];", bytes.max(&1)),
    }
}
