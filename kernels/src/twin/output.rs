//! What the functions of a twin add to as they are written.

use super::variables::Variables;
use super::{Object, Options, Site, Statistics};
use crate::protocol::{FIRST_OBJECT, Layout};

/// Appends a line of PTX.
macro_rules! emit {
    ($text:expr, $($format:tt)*) => {{
        use std::fmt::Write;
        let _ = writeln!($text, $($format)*);
    }};
}
pub(super) use emit;

/// One access of a group, as the judge reads it.
pub struct MemberRow {
    /// From the group's lowest address.
    pub offset: u32,
    /// Zero if the call gives it.
    pub size: u32,
    pub slack: u32,
    pub site: usize,
    pub is_last: bool,
}

pub struct Output<'a> {
    pub options: Options,
    /// Whether some function compares and swaps a word, which is how atomic operations on bytes are made.
    pub emulates_byte_atomics: bool,
    pub variables: Variables<'a>,
    pub layout: Layout,
    pub sites: Vec<Site>,
    pub members: Vec<MemberRow>,
    pub objects: Vec<Object>,
    pub positions: Vec<usize>,
    pub statistics: Statistics,
}

impl Output<'_> {
    /// The number by which the device knows an object.
    pub fn number_of(&mut self, object: Object) -> u32 {
        let index = self.objects.iter().position(|known| *known == object).unwrap_or(self.objects.len());
        if index == self.objects.len() {
            self.objects.push(object);
        }
        (index as u32).saturating_add(FIRST_OBJECT)
    }
}

pub fn count(counter: &mut usize, more: usize) {
    *counter = counter.saturating_add(more);
}
