//! Declarations of registers, parameters and variables.

use super::lexer::{is_name, number};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Generic,
    Global,
    Constant,
    Shared,
    /// The shared memory of any block of the cluster.
    Cluster,
    Local,
    Parameter,
    Register,
}

impl Space {
    /// From a directive or an opcode's modifier, without the dot.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "global" => Self::Global,
            "const" => Self::Constant,
            "shared" | "shared::cta" => Self::Shared,
            "shared::cluster" => Self::Cluster,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Parameter,
            "reg" => Self::Register,
            _ => return None,
        })
    }
}

pub fn bytes_of_type(name: &str) -> Option<u32> {
    Some(match name {
        "b8" | "u8" | "s8" => 1,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 2,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" | "tf32" => 4,
        "b64" | "u64" | "s64" | "f64" => 8,
        "b128" => 16,
        _ => return None,
    })
}

#[derive(Debug, Clone, Copy)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub space: Space,
    /// Such as `.b32`.
    pub element: &'a str,
    pub lanes: u32,
    /// Zero for a predicate, and for an array without a length.
    pub bytes: u64,
    pub alignment: u64,
    /// `%r<9>` declares nine registers.
    pub numbered: Option<u32>,
    pub is_extern: bool,
    /// A kernel's parameter that is marked `.ptr`.
    pub is_pointer: bool,
}

impl<'a> Variable<'a> {
    /// Each name in a declaration, up to any initialiser.
    pub fn parse_all(mut tokens: &[&'a str]) -> Option<Vec<Self>> {
        let (mut space, mut element, mut lanes, mut alignment) = (None, "", 1, None);
        let (mut is_extern, mut is_pointer) = (false, false);
        while !is_name(tokens.first()?) {
            match *tokens.split_off_first()? {
                ".extern" => is_extern = true,
                ".ptr" => is_pointer = true,
                ".align" if !is_pointer => alignment = Some(number(tokens.first()?)? as u64),
                ".v2" => lanes = 2,
                ".v4" => lanes = 4,
                ".v8" => lanes = 8,
                token if token == ".pred" || bytes_of_type(token.trim_start_matches('.')).is_some() => element = token,
                token => space = space.or(Space::named(token.trim_start_matches('.'))),
            }
        }
        let bytes = u64::from(bytes_of_type(element.trim_start_matches('.')).unwrap_or(0).checked_mul(lanes)?);
        let alignment = alignment.unwrap_or(bytes).max(1);
        let common =
            Self { name: "", space: space?, element, lanes, bytes, alignment, numbered: None, is_extern, is_pointer };
        let names = tokens.split(|token| *token == "=").next()?;
        names.split(|token| *token == ",").map(|declarator| common.shaped(declarator)).collect()
    }

    /// Shared memory whose size the launch gives.
    pub fn is_dynamic(&self) -> bool {
        self.space == Space::Shared && self.is_extern && self.bytes == 0
    }

    pub fn elements(&self) -> Option<u64> {
        self.bytes.checked_div(bytes_of_type(self.element.trim_start_matches('.'))?.into())
    }

    fn shaped(mut self, mut declarator: &[&'a str]) -> Option<Self> {
        self.name = declarator.split_off_first()?;
        loop {
            declarator = match declarator {
                [] => return Some(self),
                ["<", count, ">"] => return Some(Self { numbered: Some(number(count)?.try_into().ok()?), ..self }),
                ["[", "]", rest @ ..] => {
                    self.bytes = 0;
                    rest
                }
                ["[", count, "]", rest @ ..] => {
                    self.bytes = self.bytes.checked_mul(number(count)? as u64)?;
                    rest
                }
                _ => return None,
            };
        }
    }
}
