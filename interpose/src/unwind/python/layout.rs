//! Where each release of CPython keeps what is read of it, in its 64-bit builds with a GIL.
//!
//! The numbers are `offsetof` in that release's headers. `tests/python.rs` holds each release's lines against the
//! ones that the interpreter itself gives.

#![forbid(unsafe_code)]

use super::line_table::Encoding;

/// Of any object.
pub const REFERENCES: usize = 0;
pub const TYPE: usize = 8;
/// Of a `bytes` or a `str`.
pub const LENGTH: usize = 16;
pub const BYTES_CONTENT: usize = 32;
pub const STRING_STATE: usize = 32;
/// Of a type.
pub const TYPE_NAME: usize = 24;
pub const TYPE_SIZE: usize = 32;
pub const TYPE_DEALLOCATOR: usize = 48;

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum Position {
    /// By an index, in units of this many bytes.
    Index(usize),
    /// By its address. The instructions follow the code object's fields, and the frame is still being set up
    /// until it reaches the one whose index is at this offset in them.
    Address { first_traceable: usize },
}

/// How to tell which native frame runs a Python frame.
#[derive(Clone, Copy)]
pub enum Nesting {
    /// Each evaluation loop runs one frame, and leaves no mark on the stack.
    Unmarked,
    /// Each runs one frame, and has a `CFrame` among its locals. The thread state leads to their list.
    OnePerMark { first: usize, previous: usize },
    /// The same with any number of frames, of which the mark names the innermost.
    ManyPerMark { first: usize, previous: usize, frame: usize },
    /// A frame with no code ends each loop's frames, and is among its locals. Such a frame has an owner of 3 or more.
    EntryFrames { owner: usize },
}

#[derive(Clone, Copy)]
pub struct Layout {
    /// In the thread state. It leads to the innermost frame, or else to a structure that has that at `frame_within`.
    pub frame: usize,
    pub frame_within: Option<usize>,
    /// These three are in a frame.
    pub previous: usize,
    pub code: usize,
    pub position: usize,
    /// These four are in a code object.
    pub file: usize,
    pub name: usize,
    pub first_line: usize,
    pub line_table: usize,
    pub code_size: usize,
    /// The sizes of a string's header, for ASCII and for other text.
    pub string_headers: [usize; 2],
    pub position_kind: Position,
    pub nesting: Nesting,
    pub encoding: Encoding,
}

const V3_9: Layout = Layout {
    frame: 24,
    frame_within: None,
    previous: 24,
    code: 32,
    position: 104,
    file: 104,
    name: 112,
    first_line: 40,
    line_table: 120,
    code_size: 176,
    string_headers: [48, 72],
    position_kind: Position::Index(1),
    nesting: Nesting::Unmarked,
    encoding: Encoding::Starts,
};

const V3_10: Layout = Layout {
    position: 96,
    position_kind: Position::Index(2),
    nesting: Nesting::OnePerMark { first: 48, previous: 8 },
    encoding: Encoding::Ranges,
    ..V3_9
};

const V3_11: Layout = Layout {
    frame: 56,
    frame_within: Some(8),
    previous: 48,
    code: 32,
    position: 56,
    file: 112,
    name: 128,
    first_line: 72,
    line_table: 136,
    code_size: 184,
    string_headers: [48, 72],
    position_kind: Position::Address { first_traceable: 168 },
    nesting: Nesting::ManyPerMark { first: 56, previous: 16, frame: 8 },
    encoding: Encoding::Locations,
};

const V3_12: Layout = Layout {
    frame_within: Some(0),
    previous: 8,
    code: 0,
    first_line: 68,
    code_size: 192,
    string_headers: [40, 56],
    position_kind: Position::Address { first_traceable: 176 },
    nesting: Nesting::EntryFrames { owner: 70 },
    ..V3_11
};

const V3_13: Layout = Layout {
    frame: 72,
    frame_within: None,
    code_size: 200,
    position_kind: Position::Address { first_traceable: 184 },
    ..V3_12
};

const V3_14: Layout = Layout {
    code_size: 208,
    position_kind: Position::Address { first_traceable: 192 },
    nesting: Nesting::EntryFrames { owner: 74 },
    ..V3_13
};

/// The layout of Python 3.`minor`.
pub fn of(minor: u8) -> Option<Layout> {
    let index = usize::from(minor.checked_sub(9)?);
    let layouts = &[V3_9, V3_10, V3_11, V3_12, V3_13, V3_14];
    layouts.get(index).copied().filter(|_| crate::arch::WORD == 8)
}
