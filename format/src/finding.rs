//! A finding as the traced process records it. These types are version 1's, and frozen; see
//! [`extension`](crate::extension).

use serde::{Deserialize, Serialize};

use crate::record::Frame;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    Overflow,
    Underflow,
    UseAfterFree,
    DoubleFree,
    InvalidFree,
    MismatchedFree,
    Overlap,
    /// A fortified call aborts on its limit although no byte strays.
    BadLimit,
    WrongDirection,
    Leak,
    StackExhaustion,
    Crash,
    DeviceFault,
}

impl Kind {
    pub const ALL: [Self; 13] = [
        Self::Overflow,
        Self::Underflow,
        Self::UseAfterFree,
        Self::DoubleFree,
        Self::InvalidFree,
        Self::MismatchedFree,
        Self::Overlap,
        Self::BadLimit,
        Self::WrongDirection,
        Self::Leak,
        Self::StackExhaustion,
        Self::Crash,
        Self::DeviceFault,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Overflow => "overflow",
            Self::Underflow => "underflow",
            Self::UseAfterFree => "use-after-free",
            Self::DoubleFree => "double-free",
            Self::InvalidFree => "invalid-free",
            Self::MismatchedFree => "mismatched-free",
            Self::Overlap => "overlap",
            Self::BadLimit => "bad-limit",
            Self::WrongDirection => "wrong-direction",
            Self::Leak => "leak",
            Self::StackExhaustion => "stack-exhaustion",
            Self::Crash => "crash",
            Self::DeviceFault => "device-fault",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
pub enum Region {
    #[default]
    Heap,
    Stack,
    Global,
    Device,
    Pinned,
    Managed,
}

impl Region {
    pub fn name(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::Stack => "stack",
            Self::Global => "global",
            Self::Device => "device",
            Self::Pinned => "pinned",
            Self::Managed => "managed",
        }
    }
}

/// Where an object's size came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum Bound {
    /// An allocation or a symbol: `start` and `size` are the object's own.
    #[default]
    Exact,
    /// A fortified call's argument: `size` is what the compiler knew to remain from `start`.
    Fortify,
    /// `size` is the room from `start` to the saved registers of the frame that holds the buffer. That
    /// frame is `stack[depth]`, and `start` lies `below_cfa` bytes under its canonical frame address.
    Frame { depth: u32, below_cfa: u64 },
    /// Only the region is known.
    Unknown,
}

/// The block or variable that a finding is about.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Object {
    pub region: Region,
    pub start: u64,
    pub size: u64,
    pub bound: Bound,
    /// A global's symbol, still mangled.
    pub name: Option<Vec<u8>>,
    pub allocated: Vec<Frame>,
    pub freed: Vec<Frame>,
}

/// How the error came to light, which says what the finding's stack is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
pub enum Detection {
    /// In the call that made it. The stack is that call's.
    #[default]
    Call,
    /// A changed canary when the block was freed or resized. The stack is that innocent call's.
    AtFree,
    /// A changed freed block when its memory was taken back. There is no stack.
    AtReuse,
    /// In the sweep or the leak search at exit. There is no stack, except a leak's allocation.
    AtExit,
    /// In the sweep after a fatal signal. There is no stack.
    AtCrash,
    /// A load or store hit a guard page. The stack is that instruction's.
    GuardPage,
    /// A signal. The stack is the interrupted code's.
    Signal,
    /// A changed zone around a CUDA block, or a device fault. The stack is the launch's, if one is known.
    Device,
}

/// What became of the faulty operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum Outcome {
    /// It ran as the program asked, so a stray write damaged memory.
    #[default]
    Ran,
    /// It was left out: a bad free.
    Skipped,
    /// It was cut to fit.
    Clamped,
    /// `--on-error abort` ended the process before the damage.
    Aborted,
    /// glibc's fortify check ends the process with "buffer overflow detected".
    FortifyAborted,
    /// The driver refused it with an error code.
    Refused,
    /// The process or the CUDA context died of it.
    Fatal,
}

#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Signal {
    pub number: i32,
    /// `si_code`.
    pub code: i32,
    /// `si_addr`, for a fault.
    pub address: Option<u64>,
    /// Whether the program's own handler ran and ended the process in some other way.
    pub masked: bool,
    /// Whether a register held the fill pattern of freed memory and zones.
    pub poison_in_registers: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Recursion {
    /// The frames that repeat, innermost first; empty when one large frame used up the stack.
    pub cycle: Vec<Frame>,
    /// Frames on the stack in all. The finding's own stack has the repeats folded.
    pub depth: u64,
    pub stack_limit: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Launch {
    /// Still mangled.
    pub kernel: Vec<u8>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Which of the process's launches it was, from 1.
    pub number: u64,
}

/// What only some findings have.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    /// The start of the offending string; a wide one as UTF-8.
    Text(Vec<u8>),
    /// The start of a printf or scanf format.
    Format(Vec<u8>),
    /// The limit that the program gave the call, in bytes.
    Limit(u64),
    /// For an overlap: the destination's address less the source's.
    Distance(i64),
    /// For a mismatched free: the function, or family of functions, that allocated the block.
    AllocatedWith(String),
    /// For a mismatched free: the size that was passed to a sized delete.
    DeletedSize(u64),
    /// Identifies the allocation site across runs, for `--guard-from`.
    Fingerprint(u64),
    Signal(Signal),
    /// What glibc said before it aborted.
    AbortMessage(Vec<u8>),
    Recursion(Recursion),
    /// For a leak: all the lost blocks of this allocation stack, and whether only other lost blocks point to them.
    Leaked {
        blocks: u64,
        bytes: u64,
        indirect: bool,
    },
    /// The launch that did it.
    Launch(Launch),
    /// Only a range of launches is known: their numbers, and some of their kernels' mangled names.
    LaunchRange {
        first: u64,
        last: u64,
        kernels: Vec<Vec<u8>>,
    },
    /// A block that the faulting launch's argument at `index` pointed into.
    Argument {
        index: u32,
        offset: i64,
        object: Object,
    },
    /// The error that CUDA gave, such as `CUDA_ERROR_ILLEGAL_ADDRESS`.
    CudaError(String),
    /// For a wrong direction: what the call said and what the pointers are, such as `device to host`.
    Direction {
        stated: String,
        actual: String,
    },
}

/// An event's place in a trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Position {
    pub stream: u32,
    /// How many events the stream had when the finding was made. A faulty call's own events come next;
    /// a CUDA call's event follows the libc calls that the driver makes inside it.
    pub event: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub access: Option<Access>,
    /// The hooked function, without `_chk`, `__isoc99_` or `_v2`. `None` for plain loads and stores.
    pub call: Option<String>,
    /// The first byte of the access, the lowest damaged byte, or the pointer that was freed.
    pub address: Option<u64>,
    /// The bytes that the call touches, or from the lowest damaged byte to the highest.
    pub size: Option<u64>,
    pub object: Option<Object>,
    /// Innermost first, without cutrace's own frames.
    pub stack: Vec<Frame>,
    pub detection: Detection,
    pub outcome: Outcome,
    pub details: Vec<Detail>,
    pub thread: u32,
    /// Microseconds since the process image's start.
    pub micros: u64,
    pub position: Position,
}

impl Finding {
    /// The start of the access from the object's first byte.
    pub fn offset(&self) -> Option<i64> {
        let object = self.object.as_ref().filter(|object| object.bound != Bound::Unknown)?;
        Some(self.address?.wrapping_sub(object.start) as i64)
    }
}

/// The usual name of a signal that can be a finding.
pub fn signal_name(number: i32) -> Option<&'static str> {
    let names =
        [(4, "SIGILL"), (5, "SIGTRAP"), (6, "SIGABRT"), (7, "SIGBUS"), (8, "SIGFPE"), (11, "SIGSEGV"), (31, "SIGSYS")];
    names.into_iter().find(|(known, _)| *known == number).map(|(_, name)| name)
}
