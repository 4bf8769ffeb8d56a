//! A kernel or a device function, as a header and a list of statements.

use super::DAMAGED;
use super::declaration::{Space, Variable};
use super::instruction::Instruction;
use super::lexer::{Lexer, is_name};
use super::scopes::{Meaning, Scopes, Symbols};
use super::unit::{ItemKind, Unit};
use crate::error::{Error, Result};

#[derive(Debug)]
pub enum Statement<'a> {
    Instruction(Instruction<'a>),
    Label(&'a str),
    Open,
    Close,
    /// A directive that stays where it is, without its semicolon.
    Directive(String),
}

#[derive(Debug, Default)]
pub struct Function<'a> {
    pub name: &'a str,
    pub is_kernel: bool,
    /// The header's text between `.func` and the name.
    pub results: String,
    /// Each one with its declaration.
    pub parameters: Vec<(Variable<'a>, String)>,
    /// The header's tokens after the parameters, such as `.maxntid`.
    pub tuning: Vec<&'a str>,
    pub statements: Vec<Statement<'a>>,
    pub symbols: Symbols<'a>,
}

impl<'a> Function<'a> {
    pub fn parse(unit: &'a Unit, name: &str) -> Result<Self> {
        let item = unit.item(name).ok_or(DAMAGED)?;
        let mut function = Self { is_kernel: item.kind == ItemKind::Kernel, ..Self::default() };
        let (mut lexer, mut scopes) = (unit.lexer(&item.span), Scopes::new(unit));
        function.read_header(&mut lexer, &mut scopes).ok_or(DAMAGED)?;
        while function.read_statement(&mut lexer, &mut scopes).ok_or(DAMAGED)? {}
        function.symbols = scopes.symbols;
        let is_static = |variable: Variable| !matches!(variable.space, Space::Shared | Space::Local);
        if function.symbols.iter().any(|(_, symbol)| matches!(symbol.meaning, Meaning::Own(own) if is_static(own))) {
            return Err(Error::Unsupported("a global variable that is declared inside a function"));
        }
        Ok(function)
    }

    fn read_header(&mut self, lexer: &mut Lexer<'a>, scopes: &mut Scopes<'a>) -> Option<()> {
        lexer.find(|token| matches!(*token, ".entry" | ".func"))?;
        if lexer.accept("(") {
            let tokens = lexer.until(")")?;
            for declaration in tokens.split(|token| *token == ",").filter(|tokens| !tokens.is_empty()) {
                let variable = *Variable::parse_all(declaration)?.first()?;
                scopes.declare(variable, Meaning::Passed(variable));
            }
            self.results = format!("({})", tokens.join(" "));
        }
        self.name = lexer.next().filter(|token| is_name(token))?;
        if lexer.accept("(") {
            for declaration in lexer.until(")")?.split(|token| *token == ",").filter(|tokens| !tokens.is_empty()) {
                let variable = *Variable::parse_all(declaration)?.first()?;
                scopes.declare(variable, Meaning::Parameter(self.parameters.len(), variable));
                self.parameters.push((variable, declaration.join(" ")));
            }
        }
        self.tuning = lexer.until("{")?;
        Some(())
    }

    /// Returns whether more follow.
    fn read_statement(&mut self, lexer: &mut Lexer<'a>, scopes: &mut Scopes<'a>) -> Option<bool> {
        let mut ahead = lexer.clone();
        match ahead.next()? {
            "{" => {
                scopes.enter()?;
                self.statements.push(Statement::Open);
            }
            "}" if !scopes.leave() => return Some(false),
            "}" => self.statements.push(Statement::Close),
            ";" => {}
            ".loc" | ".file" => drop(ahead.rest_of_line()),
            ".reg" | ".shared" | ".local" | ".param" | ".global" | ".const" | ".extern" => {
                let tokens = lexer.until(";")?;
                let variables = Variable::parse_all(&tokens)?;
                if variables.first()?.space == Space::Parameter {
                    self.statements.push(Statement::Directive(tokens.join(" ")));
                }
                variables.into_iter().for_each(|variable| scopes.declare(variable, Meaning::of(variable)));
                return Some(true);
            }
            directive if directive.starts_with('.') => {
                self.statements.push(Statement::Directive(lexer.until(";")?.join(" ")));
                return Some(true);
            }
            label if is_name(label) && ahead.accept(":") => self.statements.push(Statement::Label(label)),
            _ => {
                self.statements.push(Statement::Instruction(Instruction::parse(lexer, scopes)?));
                return Some(true);
            }
        }
        *lexer = ahead;
        Some(true)
    }

    /// Each with its index among the statements.
    pub fn instructions(&self) -> impl Iterator<Item = (usize, &Instruction<'a>)> {
        (0..self.statements.len()).filter_map(|index| Some((index, self.instruction(index)?)))
    }

    pub fn instruction(&self, index: usize) -> Option<&Instruction<'a>> {
        match self.statements.get(index)? {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        }
    }
}
