//! Gives every name in a function one meaning. Names from inner braces are renamed, so that all of them
//! can be declared at the top, and a check can stand anywhere.

use std::collections::BTreeMap;

use super::declaration::{Space, Variable};
use super::unit::{ItemKind, Unit};

const DEEPEST: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SymbolId(pub usize);

#[derive(Debug, Clone, Copy)]
pub enum Meaning<'a> {
    Register(Variable<'a>),
    /// One of the function's own parameters, by its position. It may be a register.
    Parameter(usize, Variable<'a>),
    /// Declared by the function's header or braces, where it stays: a result, or an argument of a call.
    Passed(Variable<'a>),
    /// A shared or local variable of this function.
    Own(Variable<'a>),
    /// A variable of the module.
    Outer(Variable<'a>),
    /// Anything else of the module's.
    Item(ItemKind),
}

#[derive(Debug)]
pub struct Symbol<'a> {
    pub name: String,
    pub meaning: Meaning<'a>,
}

impl<'a> Symbol<'a> {
    pub fn variable(&self) -> Option<&Variable<'a>> {
        match &self.meaning {
            Meaning::Register(variable) | Meaning::Parameter(_, variable) | Meaning::Passed(variable) => Some(variable),
            Meaning::Own(variable) | Meaning::Outer(variable) => Some(variable),
            Meaning::Item(_) => None,
        }
    }

    pub fn register(&self) -> Option<&Variable<'a>> {
        self.variable().filter(|variable| variable.space == Space::Register)
    }
}

#[derive(Debug, Default)]
pub struct Symbols<'a>(Vec<Symbol<'a>>);

impl<'a> Symbols<'a> {
    pub fn get(&self, id: SymbolId) -> Option<&Symbol<'a>> {
        self.0.get(id.0)
    }

    pub fn name(&self, id: SymbolId) -> &str {
        self.get(id).map_or("", |symbol| &symbol.name)
    }

    pub fn register(&self, id: SymbolId) -> Option<&Variable<'a>> {
        self.get(id)?.register()
    }

    pub fn iter(&self) -> impl Iterator<Item = (SymbolId, &Symbol<'a>)> {
        self.0.iter().enumerate().map(|(index, symbol)| (SymbolId(index), symbol))
    }

    fn add(&mut self, name: String, meaning: Meaning<'a>) -> SymbolId {
        let id = SymbolId(self.0.len());
        self.0.push(Symbol { name, meaning });
        id
    }
}

#[derive(Default)]
struct Scope<'a> {
    /// Zero if its names stay as they are.
    number: usize,
    names: BTreeMap<&'a str, SymbolId>,
    /// Declarations such as `%r<9>`, whose registers become symbols as they are used.
    numbered: BTreeMap<&'a str, Variable<'a>>,
}

impl<'a> Scope<'a> {
    fn add(&mut self, name: &'a str, meaning: Meaning<'a>, symbols: &mut Symbols<'a>) -> SymbolId {
        let unique = match meaning {
            Meaning::Register(_) | Meaning::Own(_) if self.number != 0 => {
                format!("%cutrace_{}_{}", self.number, name.replace('%', "$"))
            }
            _ => name.to_owned(),
        };
        let id = symbols.add(unique, meaning);
        self.names.insert(name, id);
        id
    }

    fn numbered(&self, name: &str) -> Option<Variable<'a>> {
        let stem = name.trim_end_matches(|each: char| each.is_ascii_digit());
        (stem.len()..name.len()).take(10).find_map(|split| {
            let (stem, index) = name.split_at_checked(split)?;
            let index: u32 = index.parse().ok()?;
            self.numbered.get(stem).filter(|variable| Some(index) < variable.numbered).copied()
        })
    }
}

pub struct Scopes<'a> {
    unit: &'a Unit,
    /// The module's, the function's, and those of inner braces.
    open: Vec<Scope<'a>>,
    opened: usize,
    pub symbols: Symbols<'a>,
}

impl<'a> Scopes<'a> {
    pub fn new(unit: &'a Unit) -> Self {
        Self { unit, open: vec![Scope::default(), Scope::default()], opened: 0, symbols: Symbols::default() }
    }

    pub fn enter(&mut self) -> Option<()> {
        self.opened = self.opened.checked_add(1)?;
        self.open.push(Scope { number: self.opened, ..Scope::default() });
        (self.open.len() < DEEPEST).then_some(())
    }

    /// Whether the function goes on.
    pub fn leave(&mut self) -> bool {
        self.open.pop();
        self.open.len() > 1
    }

    pub fn declare(&mut self, variable: Variable<'a>, meaning: Meaning<'a>) {
        let Some(scope) = self.open.last_mut() else { return };
        match variable.numbered {
            Some(_) => drop(scope.numbered.insert(variable.name, variable)),
            None => drop(scope.add(variable.name, meaning, &mut self.symbols)),
        }
    }

    /// Labels and special registers are no symbols.
    pub fn resolve(&mut self, name: &'a str) -> Option<SymbolId> {
        for scope in self.open.iter_mut().rev() {
            if let Some(id) = scope.names.get(name) {
                return Some(*id);
            }
            if let Some(variable) = scope.numbered(name) {
                return Some(scope.add(name, Meaning::of(variable), &mut self.symbols));
            }
        }
        let kind = self.unit.item(name)?.kind;
        let variable = if kind == ItemKind::Variable { self.unit.variable(name) } else { None };
        let meaning = variable.map_or(Meaning::Item(kind), Meaning::Outer);
        Some(self.open.first_mut()?.add(name, meaning, &mut self.symbols))
    }
}

impl<'a> Meaning<'a> {
    /// For a declaration in a function's body.
    pub fn of(variable: Variable<'a>) -> Self {
        match variable.space {
            Space::Register => Self::Register(variable),
            Space::Parameter => Self::Passed(variable),
            _ => Self::Own(variable),
        }
    }
}
