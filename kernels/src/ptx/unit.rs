//! One file of PTX, with an index of its functions and variables. Bodies are read only when needed.

use std::collections::BTreeMap;
use std::ops::Range;

use super::DAMAGED;
use super::declaration::Variable;
use super::lexer::{Lexer, is_name, number};
use crate::error::{Error, Result};
use crate::lines::CubinText;

/// In one declaration, which is read again for each of them.
const MOST_NAMES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ItemKind {
    Kernel,
    Function,
    /// A function without a body.
    Prototype,
    Variable,
    /// A reference to a texture, sampler or surface.
    Texture,
}

#[derive(Debug, Clone)]
pub struct Item {
    pub kind: ItemKind,
    pub span: Range<usize>,
}

#[derive(Default)]
pub struct Unit {
    pub text: String,
    /// Set if the text came from a cubin, which then has its line information.
    pub cubin: Option<CubinText>,
    pub version: (u32, u32),
    /// The architecture first, then options.
    pub target: Vec<String>,
    pub has_wide_addresses: bool,
    pub pragmas: Vec<Range<usize>>,
    pub files: BTreeMap<i64, String>,
    /// Where the contents of `.debug_str` start.
    pub strings: Option<usize>,
    items: BTreeMap<String, Item>,
}

impl Unit {
    pub fn index(text: String, cubin: Option<CubinText>) -> Result<Self> {
        let mut unit = Self { cubin, ..Self::default() };
        let mut lexer = Lexer::new(&text, 0);
        if !lexer.accept(".version") {
            return Err(Error::Malformed("module"));
        }
        let (major, minor) = lexer.next().and_then(|version| version.split_once('.')).ok_or(DAMAGED)?;
        unit.version = major.parse().ok().zip(minor.parse().ok()).ok_or(DAMAGED)?;
        while lexer.peek().is_some() {
            unit.read_directive(&mut lexer).ok_or(DAMAGED)?;
        }
        Ok(Self { text, ..unit })
    }

    fn read_directive(&mut self, lexer: &mut Lexer) -> Option<()> {
        let (start, from_start) = (lexer.position(), lexer.clone());
        match lexer.next()? {
            ".target" => {
                self.target = vec![lexer.next()?.to_owned()];
                while lexer.accept(",") {
                    self.target.push(lexer.next()?.to_owned());
                }
            }
            ".address_size" => self.has_wide_addresses = lexer.next()? == "64",
            ".file" => {
                let mut line = lexer.rest_of_line();
                let index = number(line.next()?)?;
                // Some compilers give the folder and the name apart.
                let parts = line.filter_map(|token| token.strip_prefix('"')?.strip_suffix('"'));
                self.files.insert(index, parts.map(unescape).collect::<Vec<_>>().join("/"));
            }
            ".section" => {
                let name = lexer.until("{")?;
                if name == [".debug_str"] {
                    self.strings = Some(lexer.position());
                }
                lexer.skip_block()?;
            }
            ".pragma" => {
                lexer.until(";")?;
                self.pragmas.push(start..lexer.position());
            }
            ".loc" | "@" => drop(lexer.rest_of_line()),
            ".alias" => drop(lexer.until(";")?),
            // What remains of a section in a cubin's text.
            "{" => lexer.skip_block()?,
            "}" | ";" => {}
            _ => {
                *lexer = from_start;
                self.read_item(lexer, start)?;
            }
        }
        Some(())
    }

    fn read_item(&mut self, lexer: &mut Lexer, start: usize) -> Option<()> {
        let (mut kind, mut names, mut depth) = (ItemKind::Variable, Vec::new(), 0_usize);
        loop {
            match lexer.next()? {
                ".entry" => kind = ItemKind::Kernel,
                ".func" => kind = ItemKind::Function,
                ".texref" | ".samplerref" | ".surfref" | ".tex" if depth == 0 => kind = ItemKind::Texture,
                ".pragma" => drop(lexer.until(";")?),
                "(" => depth = depth.checked_add(1)?,
                ")" => depth = depth.checked_sub(1)?,
                "=" => break lexer.find(|token| *token == ";").map(drop)?,
                "{" => break lexer.skip_block()?,
                ";" if matches!(kind, ItemKind::Kernel | ItemKind::Function) => break kind = ItemKind::Prototype,
                ";" => break,
                _ if names.len() > MOST_NAMES => return None,
                name if depth == 0 && is_name(name) => names.push(name),
                _ => {}
            }
        }
        let item = Item { kind, span: start..lexer.position() };
        for name in names {
            if kind != ItemKind::Prototype || !self.items.contains_key(name) {
                self.items.insert(name.to_owned(), item.clone());
            }
        }
        Some(())
    }

    pub fn item(&self, name: &str) -> Option<&Item> {
        self.items.get(name)
    }

    /// The function around an offset, with its name.
    pub fn item_at(&self, offset: usize) -> Option<(&str, &Item)> {
        self.items.iter().map(|(name, item)| (name.as_str(), item)).find(|(_, item)| item.span.contains(&offset))
    }

    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.items.iter().filter(|(_, item)| item.kind == ItemKind::Kernel).map(|(name, _)| name.as_str())
    }

    pub fn has_kernel(&self, name: &str) -> bool {
        self.item(name).is_some_and(|item| item.kind == ItemKind::Kernel)
    }

    pub fn lexer(&self, span: &Range<usize>) -> Lexer<'_> {
        Lexer::new(self.text.get(..span.end).unwrap_or_default(), span.start)
    }

    pub fn variable(&self, name: &str) -> Option<Variable<'_>> {
        let tokens: Vec<_> =
            self.lexer(&self.item(name)?.span).take_while(|token| !matches!(*token, ";" | "=")).collect();
        Variable::parse_all(&tokens)?.into_iter().find(|variable| variable.name == name)
    }

    /// 90 for `sm_90a`.
    pub fn architecture(&self) -> u32 {
        let digits = self.target.first().map(|name| name.trim_matches(|each: char| !each.is_ascii_digit()));
        digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }

    /// Whether it was compiled with `-G`.
    pub fn is_debug(&self) -> bool {
        self.target.iter().any(|option| option == "debug")
    }
}

/// Compilers write a path's bytes beyond ASCII in octal.
fn unescape(quoted: &str) -> String {
    let (mut rest, mut bytes) = (quoted.as_bytes(), Vec::new());
    loop {
        let (byte, after) = match rest {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', after @ ..] => {
                ((high & 3) << 6 | (middle & 7) << 3 | low & 7, after)
            }
            [b'\\', byte, after @ ..] | [byte, after @ ..] => (*byte, after),
            [] => return crate::bytes::text(&bytes),
        };
        bytes.push(byte);
        rest = after;
    }
}
