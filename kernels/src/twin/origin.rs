//! What is known of a register's value. PTX has no pointer type, so this is inferred from how values are made.
//!
//! A wrong argument as an origin costs only time, since the table has the last word. A wrong declared object
//! would accuse a correct program, so whatever may lead from one object to another becomes `Foreign`.

use crate::protocol::Candidates;
use crate::ptx::SymbolId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Argument(Candidates),
    /// A shared, local or module's variable.
    Object(SymbolId),
    /// The memory of the parameter with this position.
    Parameter(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pointer {
    pub origin: Origin,
    /// If it is always the same.
    pub offset: Option<i64>,
    /// It was rounded down to a word, as for an atomic operation on a byte.
    pub is_rounded: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Knowledge {
    /// No assignment has been seen yet.
    Unset,
    /// Made of constants and thread numbers alone.
    Plain,
    /// Narrow or scaled, and so an offset when it is added to a pointer.
    Integer,
    /// Made of 64-bit arguments, which may be pointers or numbers.
    Words(Candidates),
    /// 64 bits of any meaning, which first appeared in this register.
    Opaque(SymbolId),
    Pointer(Pointer),
    /// An address of unknown origin or a distance between objects, which first appeared in this register.
    Foreign(SymbolId),
}

use Knowledge::{Foreign, Integer, Opaque, Plain, Unset, Words};

impl Knowledge {
    pub fn pointer_to(origin: Origin) -> Self {
        Self::Pointer(Pointer { origin, offset: Some(0), is_rounded: false })
    }

    pub fn source(self) -> Option<SymbolId> {
        if let Opaque(source) | Foreign(source) = self { Some(source) } else { None }
    }

    /// A value that is one or the other. `here` is the register that gets it.
    pub fn either(self, other: Self, here: SymbolId) -> Self {
        let source = self.source().into_iter().chain(other.source()).min().unwrap_or(here);
        match (self, other) {
            (Unset, known) | (known, Unset) | (Plain, known) | (known, Plain) => known,
            (Integer, known @ (Integer | Words(_) | Opaque(_))) | (known @ (Words(_) | Opaque(_)), Integer) => known,
            (Words(one), Words(two)) => wider(one, two).map_or(Opaque(here), Words),
            (Words(_) | Opaque(_), Words(_) | Opaque(_)) => Opaque(source),
            (Words(words), Self::Pointer(pointer)) | (Self::Pointer(pointer), Words(words)) => {
                pointer.either(Pointer { origin: Origin::Argument(words), offset: None, is_rounded: false }, here)
            }
            (Self::Pointer(one), Self::Pointer(two)) => one.either(two, here),
            _ => Foreign(source),
        }
    }

    pub fn plus(self, other: Self, here: SymbolId) -> Self {
        match (self, other) {
            (Unset, _) | (_, Unset) => Unset,
            (Foreign(source), _) | (_, Foreign(source)) => Foreign(source),
            (Self::Pointer(_), Self::Pointer(_)) => Foreign(here),
            (Self::Pointer(pointer), _) | (_, Self::Pointer(pointer)) => {
                Self::Pointer(Pointer { offset: None, ..pointer })
            }
            (Opaque(source), _) | (_, Opaque(source)) => Opaque(source),
            (Words([one, same]), Words([two, also])) if one == same && two == also => {
                Words([one.min(two), one.max(two)])
            }
            (Words(one), Words(two)) => wider(one, two).map_or(Opaque(here), Words),
            (Words(words), _) | (_, Words(words)) => Words(words),
            (Plain, Plain) => Plain,
            _ => Integer,
        }
    }

    pub fn plus_constant(self, constant: i64) -> Self {
        let Self::Pointer(pointer) = self else { return self };
        Self::Pointer(Pointer { offset: pointer.offset.and_then(|offset| offset.checked_add(constant)), ..pointer })
    }

    /// The result of arithmetic that no address survives, such as a product.
    pub fn scaled(self, here: SymbolId) -> Self {
        match self {
            Self::Pointer(_) => Foreign(here),
            Words(_) | Opaque(_) => Integer,
            other => other,
        }
    }

    /// The result of a conversion between address spaces.
    pub fn as_address(self, here: SymbolId) -> Self {
        match self {
            Words(words) => Self::Pointer(Pointer { origin: Origin::Argument(words), offset: None, is_rounded: false }),
            Unset | Self::Pointer(_) => self,
            other => Foreign(other.source().unwrap_or(here)),
        }
    }

    pub fn origin(self) -> Option<Origin> {
        match self {
            Words(words) => Some(Origin::Argument(words)),
            Self::Pointer(pointer) => Some(pointer.origin),
            _ => None,
        }
    }
}

impl Pointer {
    fn either(self, other: Self, here: SymbolId) -> Knowledge {
        let origin = match (self.origin, other.origin) {
            (Origin::Argument(one), Origin::Argument(two)) => wider(one, two).map(Origin::Argument),
            (one, two) => Some(one).filter(|_| one == two),
        };
        let offset = self.offset.filter(|_| self.offset == other.offset);
        let is_rounded = self.is_rounded || other.is_rounded;
        origin.map_or(Foreign(here), |origin| Knowledge::Pointer(Self { origin, offset, is_rounded }))
    }
}

/// The one that includes the other.
fn wider(one: Candidates, two: Candidates) -> Option<Candidates> {
    let includes = |(outer, inner): &(Candidates, Candidates)| inner.iter().all(|word| outer.contains(word));
    [(one, two), (two, one)].into_iter().find(includes).map(|(outer, _)| outer)
}
