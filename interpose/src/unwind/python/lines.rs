//! The Python lines that stacks have held. A line's [`Frame`] is a hash of its function, file and number, and so is
//! the same in every thread, process and run. Lookups take no lock.

#![forbid(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension::{self, Extension, SourceLine};
use cutrace_format::record::Frame;

use super::imports::Origin;
use crate::env::{caveats, generation};
use crate::sys::list::List;
use crate::sys::table::mix;

/// A program that compiles code for ever would otherwise fill the memory.
const MOST_LINES: u32 = 1 << 19;
/// The lowest bits of a frame's address are its [`Origin`], which is asked of every frame of every new stack.
const ORIGIN_BITS: u32 = 2;

pub struct Line {
    frame: Frame,
    pub function: Box<[u8]>,
    pub file: Box<[u8]>,
    /// 0 for an instruction that has none.
    pub number: u32,
    /// The generations of the traces that have its record, among their definitions and their essentials.
    logged: [AtomicU32; 2],
}

static BUCKETS: [List<Line>; 1 << 14] = [const { List::new() }; _];
static COUNT: AtomicU32 = AtomicU32::new(0);

fn bucket(frame: Frame) -> &'static List<Line> {
    &BUCKETS[(frame.address >> ORIGIN_BITS) as usize % BUCKETS.len()]
}

/// The line that a frame stands for, unless that is native.
pub fn of(frame: Frame) -> Option<&'static Line> {
    if extension::is_interpreted(frame) { bucket(frame).iter().find(|line| line.frame == frame) } else { None }
}

/// Whose line a frame stands for, unless it is native.
pub(super) fn origin_of(frame: Frame) -> Option<Origin> {
    let origin = Origin::ALL.get(frame.address as usize % (1 << ORIGIN_BITS));
    origin.copied().filter(|_| extension::is_interpreted(frame))
}

/// The innermost Python line of a stack.
pub fn innermost(stack: &[Frame]) -> Option<&'static Line> {
    stack.iter().find_map(|frame| of(*frame))
}

/// The frame of a line. Two threads may add one at once. It then has two entries, which does no harm.
pub(super) fn frame_of(function: &[u8], file: &[u8], number: u32) -> Option<Frame> {
    let with_text = |hash, text: &[u8]| text.iter().fold(mix(hash, 0), |hash, byte| mix(hash, u64::from(*byte)));
    let mut hash = with_text(with_text(number.into(), function), file);
    let origin = Origin::of(file);
    loop {
        let frame = extension::interpreted_frame(hash >> 1 << ORIGIN_BITS | origin as u64);
        match of(frame) {
            Some(line) if (&*line.function, &*line.file, line.number) == (function, file, number) => {
                return Some(frame);
            }
            Some(_) => hash = mix(hash, 0),
            None if COUNT.load(Relaxed) >= MOST_LINES => {
                caveats::note_lasting("the program has run too many Python lines; later stacks may have none");
                return None;
            }
            None => {
                COUNT.fetch_add(1, Relaxed);
                let (function, file) = (function.into(), file.into());
                return Some(
                    bucket(frame).push(Line { frame, function, file, number, logged: Default::default() }).frame,
                );
            }
        }
    }
}

impl Line {
    /// True once in each trace, for each kind of chunk. A finding's lines are essentials, which outlast definitions.
    pub fn is_new_to_trace(&self, kind: ChunkKind) -> bool {
        let (logged, generation) = (&self.logged[usize::from(kind == ChunkKind::Essentials)], generation::of_trace());
        logged.load(Relaxed) != generation && logged.swap(generation, Relaxed) != generation
    }

    pub fn definition(&self) -> Extension {
        let (function, file) = (self.function.to_vec(), self.file.to_vec());
        let line = SourceLine { language: "python".into(), function, file, line: self.number, column: 0 };
        Extension::Source { frame: self.frame, lines: vec![line] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_one_frame_which_leads_back_to_it() {
        let frames = [("f", "a.py", 1), ("f", "a.py", 2), ("fa", ".py", 1), ("f", "a.py", 1)]
            .map(|(function, file, number)| frame_of(function.as_bytes(), file.as_bytes(), number).unwrap());
        assert!(frames[0] == frames[3] && frames[0] != frames[1] && frames[0] != frames[2]);
        let line = innermost(&[Frame { module: 0, address: 0x1000 }, frames[1], frames[2]]).unwrap();
        assert_eq!((&*line.function, &*line.file, line.number), (&b"f"[..], &b"a.py"[..], 2));
    }

    #[test]
    fn a_frame_tells_its_origin() {
        let files = ["<frozen importlib._bootstrap>", "/v/site-packages/a.py", "a.py"];
        let origins = files.map(|file| origin_of(frame_of(b"f", file.as_bytes(), 1).unwrap()));
        assert!(origins == Origin::ALL.map(Some) && origin_of(Frame { module: 0, address: 0x1000 }).is_none());
    }
}
