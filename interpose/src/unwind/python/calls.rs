//! Follows the calling thread's chain of Python frames.

use cutrace_format::record::Frame;

use super::code::{CodeObject, Progress};
use super::interpreter::Interpreter;
use super::layout::{Layout, Nesting, REFERENCES};
use super::memory::Memory;
use super::shortcut::Shortcut;
use super::{lifetimes, lines, pools};
use crate::env::caveats;
use crate::sys::table::{SPREAD, Table, mix};
use crate::unwind::walk::BlockFinder;

/// Deeper stacks keep their innermost frames. Entry frames count too.
pub(super) const MOST_FRAMES: usize = 192;
const MOST_PLACES: usize = 1 << 17;
const FIRST_ENTRY_OWNER: u8 = 3;
/// From 3.14 on, a frame's pointer to its code has flags in these bits.
const CODE_FLAGS: usize = 3;

/// A Python frame.
#[derive(Clone, Copy)]
pub struct Call {
    pub frame: Frame,
    /// An address within the native frame that runs it, where the interpreter gives one.
    pub mark: Option<usize>,
}

/// A frame's code object and its position there.
#[derive(Clone, Copy)]
struct Place {
    code: usize,
    position: u32,
}

impl Place {
    #[inline(always)]
    fn of(frame: usize, layout: &Layout, memory: Memory) -> Self {
        Self { code: memory.word(frame, layout.code), position: memory.word(frame, layout.position) as u32 }
    }

    #[inline(always)]
    fn serial_and_position(self) -> u64 {
        u64::from(lifetimes::serial(self.code)) << 32 | u64::from(self.position)
    }

    #[inline(always)]
    fn key(self) -> u64 {
        mix(self.code as u64, self.serial_and_position())
    }
}

/// The frames are not what their release's should be, or are being taken down.
pub struct Unreadable;

#[inline(always)]
fn innermost_frame(state: usize, layout: &Layout, memory: Memory) -> usize {
    if state == 0 {
        return 0;
    }
    let frame = memory.word(state, layout.frame);
    layout.frame_within.map_or(frame, |offset| memory.word(frame, offset))
}

/// One thread's reader of its own frames.
pub struct CallReader {
    /// By a place's key. A frame that is being set up has none.
    frames: Table<Option<Frame>>,
    calls: Vec<Call>,
    /// The thread's state if that is never freed, as the first thread's is not from 3.11 on. Otherwise 0.
    lasting_state: usize,
    /// For that state.
    pub shortcut: Option<Shortcut>,
    block_at: BlockFinder,
}

impl CallReader {
    pub const fn new(block_at: BlockFinder) -> Self {
        Self { frames: Table::new(), calls: Vec::new(), lasting_state: 0, shortcut: None, block_at }
    }

    pub fn change_thread(&mut self) {
        (self.lasting_state, self.shortcut) = (0, None);
    }

    pub fn forget(&mut self) {
        self.frames.clear();
        if let Some(interpreter) = Interpreter::running() {
            interpreter.forget_code_type();
        }
    }

    /// A key that differs for different `seed`s, and whenever [`read`](Self::read) would give other frames.
    ///
    /// # Safety
    /// The interpreter is loaded.
    #[inline(always)]
    pub unsafe fn digest(&self, interpreter: &Interpreter, seed: u32) -> u64 {
        let (layout, memory) = (&interpreter.layout, Memory::Direct);
        // SAFETY: it is loaded.
        let state = if self.lasting_state != 0 { self.lasting_state } else { unsafe { interpreter.thread_state() } };
        let mut frame = innermost_frame(state, layout, memory);
        let mut digest = u64::from(seed).wrapping_mul(SPREAD);
        for _ in 0..MOST_FRAMES {
            if frame == 0 {
                break;
            }
            let place = Place::of(frame, layout, memory);
            digest = (digest ^ place.code as u64).wrapping_mul(SPREAD).rotate_left(29) ^ place.serial_and_position();
            frame = memory.word(frame, layout.previous);
        }
        digest
    }

    /// The thread's frames, innermost first. It also finds out if the thread has changed its state.
    ///
    /// # Safety
    /// The interpreter is loaded.
    pub unsafe fn read(&mut self, interpreter: &Interpreter, is_in_handler: bool) -> Result<&[Call], Unreadable> {
        // SAFETY: it is loaded.
        let state = unsafe { interpreter.thread_state() };
        if state != self.lasting_state {
            self.change_thread();
            if interpreter.holds(state) {
                (self.lasting_state, self.shortcut) = (state, Shortcut::new(state, &interpreter.layout));
            }
        }
        match is_in_handler {
            true => self.follow(interpreter, state, Memory::Probed)?,
            false => self.follow(interpreter, state, Memory::Direct)?,
        }
        Ok(&self.calls)
    }

    /// What [`read`](Self::read) has just given.
    pub fn last_read(&self) -> &[Call] {
        &self.calls
    }

    #[inline(always)]
    fn follow(&mut self, interpreter: &Interpreter, state: usize, memory: Memory) -> Result<(), Unreadable> {
        let layout = &interpreter.layout;
        let mut frame = innermost_frame(state, layout, memory);
        let mut mark = match layout.nesting {
            Nesting::OnePerMark { first, .. } | Nesting::ManyPerMark { first, .. } if frame != 0 => {
                Some(memory.word(state, first))
            }
            _ => None,
        };
        self.calls.clear();
        for _ in 0..MOST_FRAMES {
            if frame == 0 {
                break;
            }
            if let Nesting::EntryFrames { owner } = layout.nesting
                && memory.byte(frame, owner) >= FIRST_ENTRY_OWNER
            {
                let unmarked = self.calls.iter_mut().rev().take_while(|call| call.mark.is_none());
                unmarked.for_each(|call| call.mark = Some(frame));
            } else {
                let place = Place::of(frame, layout, memory);
                let known = self.frames.get(place.key()).copied();
                if let Some(frame) = known.map_or_else(|| self.learn(place, interpreter, memory), Ok)? {
                    self.calls.push(Call { frame, mark });
                }
            }
            frame = memory.word(frame, layout.previous);
            mark = mark.map(|mark| mark_of_caller(mark, frame, layout.nesting, memory));
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, place: Place, interpreter: &Interpreter, memory: Memory) -> Result<Option<Frame>, Unreadable> {
        let code = CodeObject { address: place.code & !CODE_FLAGS, layout: &interpreter.layout, memory };
        let is_code = interpreter.is_code(memory, code.address);
        // 3.11.0 leaves a frame in the chain while it drops its code.
        if is_code && memory.word(code.address, REFERENCES) == 0 {
            return Err(Unreadable);
        }
        let frame = match if is_code { code.progress(place.position) } else { None } {
            Some(Progress::BeingSetUp) => None,
            Some(Progress::AtLine(line)) => {
                pools::notice_code(&code, self.block_at);
                Some(lines::frame_of(&code.function(), &code.file(), line).ok_or(Unreadable)?)
            }
            None => {
                caveats::note_event(
                    "Python's frames could not be read at times, so some stacks have native frames only",
                );
                return Err(Unreadable);
            }
        };
        if self.frames.len() >= MOST_PLACES {
            self.frames.clear();
        }
        self.frames.insert(place.key(), frame);
        Ok(frame)
    }
}

/// The mark of the loop that runs `caller`, from that of the frame which it has called.
#[inline(always)]
fn mark_of_caller(mark: usize, caller: usize, nesting: Nesting, memory: Memory) -> usize {
    let outer = |previous| if mark == 0 || caller == 0 { 0 } else { memory.word(mark, previous) };
    match nesting {
        Nesting::OnePerMark { previous, .. } => outer(previous),
        Nesting::ManyPerMark { previous, frame, .. } => match outer(previous) {
            outer if outer != 0 && memory.word(outer, frame) == caller => outer,
            _ => mark,
        },
        Nesting::Unmarked | Nesting::EntryFrames { .. } => mark,
    }
}
