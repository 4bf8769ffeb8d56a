//! The types of `cutrace_format` that a client can match in full or build.

use std::sync::atomic::AtomicU32;

use cutrace_format::chunk::{ChunkHeader, ChunkKind, Commit};
use cutrace_format::event::{Census, CudaAction, CudaEvent, Entry, HostEvent, Note, Operation, Side, Site, Tick};
use cutrace_format::finding::{Access, Bound, Detail, Detection, Finding, Kind, Launch, Object, Outcome};
use cutrace_format::finding::{Position, Recursion, Region, Signal};
use cutrace_format::fit::Bounds;
use cutrace_format::header::{Header, HeaderError};
use cutrace_format::options::{BadValue, Level, OnError, Options, Setting, Takes};
use cutrace_format::record::{Caveat, Extent, Fork, Frame, Module, Parsed, Place, Process, Record};
use cutrace_format::ring::{Control, Counters, Phase, Ring};
use cutrace_format::{CallId, StackId};

enumeration! { ChunkKind => Events, Definitions, Essentials }
structure! { ChunkHeader =>
    kind: ChunkKind, sealed: bool, stream: u32, sequence: u32, first_event: u64, commit: Commit,
    compressed: Option<(u32, u32)>, checksum: u32,
}

enumeration! { Operation => Allocate, Free, Reallocate, Read, Write, Copy, Move, Compare }
structure! { Site => operation: Operation, continues: bool, call: CallId, stack: StackId }
structure! { HostEvent => site: Site, first: u64, second: u64, size: u64 }
structure! { Side => address: u64, extent: u64, region: Option<Region> }
enumeration! { CudaAction =>
    Allocate { address: u64, size: u64, region: Region }, Free { address: u64 },
    Map { address: u64, size: u64 }, Unmap { address: u64, size: u64 },
    Register { address: u64, size: u64 }, Unregister { address: u64 },
    Copy { to: Option<Side>, from: Option<Side>, bytes: u64 }, Set { to: Side, bytes: u64 },
    Launch { kernel: u32, grid: [u32; 3], block: [u32; 3] }, LaunchGraph,
    Released { address: u64 },
}
structure! { CudaEvent =>
    call: CallId, stack: StackId, device: u16, stream: u64, status: u32, action: CudaAction,
}
structure! { Tick => epoch: u64, micros: u64, thread: u32 }
structure! { Census => blocks: u64, bytes: u64, address_sum: u64, exact: bool }
enumeration! { Note =>
    Tick(Tick), Define { slot: u16, site: Site }, Cuda(CudaEvent),
    HeapMapped { start: u64, length: u64 }, HeapUnmapped { start: u64, length: u64 },
    Census(Census),
}
enumeration! { Entry => Host(HostEvent), Note(Note) }

enumeration! { Kind =>
    Overflow, Underflow, UseAfterFree, DoubleFree, InvalidFree, MismatchedFree, Overlap, BadLimit,
    WrongDirection, Leak, StackExhaustion, Crash, DeviceFault,
}
enumeration! { Access => Read, Write }
enumeration! { Region => Heap, Stack, Global, Device, Pinned, Managed }
enumeration! { Bound => Exact, Fortify, Frame { depth: u32, below_cfa: u64 }, Unknown }
structure! { Object =>
    region: Region, start: u64, size: u64, bound: Bound, name: Option<Vec<u8>>,
    allocated: Vec<Frame>, freed: Vec<Frame>,
}
enumeration! { Detection => Call, AtFree, AtReuse, AtExit, AtCrash, GuardPage, Signal, Device }
enumeration! { Outcome => Ran, Skipped, Clamped, Aborted, FortifyAborted, Refused, Fatal }
structure! { Signal =>
    number: i32, code: i32, address: Option<u64>, masked: bool, poison_in_registers: bool,
}
structure! { Recursion => cycle: Vec<Frame>, depth: u64, stack_limit: u64 }
structure! { Launch => kernel: Vec<u8>, grid: [u32; 3], block: [u32; 3], number: u64 }
enumeration! { Detail =>
    Text(Vec<u8>), Format(Vec<u8>), Limit(u64), Distance(i64), AllocatedWith(String),
    DeletedSize(u64), Fingerprint(u64), Signal(Signal), AbortMessage(Vec<u8>),
    Recursion(Recursion), Leaked { blocks: u64, bytes: u64, indirect: bool }, Launch(Launch),
    LaunchRange { first: u64, last: u64, kernels: Vec<Vec<u8>> },
    Argument { index: u32, offset: i64, object: Object }, CudaError(String),
    Direction { stated: String, actual: String },
}
structure! { Position => stream: u32, event: u64 }
structure! { Finding =>
    kind: Kind, access: Option<Access>, call: Option<String>, address: Option<u64>,
    size: Option<u64>, object: Option<Object>, stack: Vec<Frame>, detection: Detection,
    outcome: Outcome, details: Vec<Detail>, thread: u32, micros: u64, position: Position,
}

structure! { Bounds => start: u64, size: u64, freed: bool }

structure! { Header =>
    trace_id: u64, pid: u32, slots: u32, event_slots: u32, collector: u32, archive_limit: u64,
}
enumeration! { HeaderError => NotATrace, Cut, Newer(u32), Damaged, TooLarge(u32) }

enumeration! { OnError => Continue, Abort, Clamp }
enumeration! { Level => Findings, Allocations, All }
structure! { Options =>
    output: Option<Vec<u8>>, on_error: OnError, record: Level, max_size: u64, quarantine: u64,
    guard: bool, guard_from: Option<Vec<u8>>, leaks: bool, unpool: bool,
    suppress: Option<Vec<u8>>, no_follow: bool,
}
enumeration! { Takes => Nothing, Path(&'static str), Size, OneOf(&'static [&'static str]) }
structure! { Setting =>
    flag: &'static str, short: Option<char>, variable: &'static str, takes: Takes,
    help: &'static str, apply: fn(&mut Options, &[u8]) -> Result<(), BadValue>,
}

structure! { Frame => module: u16, address: u64 }
structure! { Fork => parent_trace: u64, epoch: u64 }
structure! { Process =>
    pid: u32, parent: u32, command: Vec<Vec<u8>>, directory: Vec<u8>, host: Vec<u8>,
    rank: Option<u32>, started: u64, fork: Option<Fork>, options: Options,
}
structure! { Module =>
    id: u16, path: Vec<u8>, build_id: Vec<u8>, bias: u64, stamp: Option<(u64, i64)>,
}
enumeration! { Place =>
    Local { depth: u32, below_cfa: u64, above_sp: u64, from_fp: i64 },
    Global { module: u16, address: u64 },
}
structure! { Extent =>
    call: CallId, access: Access, size: u64, place: Place, stack: StackId, text: Option<Vec<u8>>,
    thread: u32, micros: u64,
}
enumeration! { Caveat =>
    OwnMalloc(Vec<u8>), OwnOperatorNew(Vec<u8>), GuardLimit(u64), OutOfSpace, TooManyStacks,
    TooManyExtents, Leaks(String), PooledTensors(String), Cuda(String),
}
enumeration! { Record =>
    Process(Box<Process>), Module(Module), Finding(Box<Finding>), Caveat(Caveat), Exited(i32),
    Killed(i32), Call { id: CallId, name: String },
    Stacks { parent: StackId, chain: Vec<(i32, Frame)> }, Extent(Extent),
    Kernel { id: u32, name: Vec<u8> }, Symbols { piece: u32, bytes: Vec<u8> },
}
enumeration! { Parsed => Intact { record: Record, count: u64 }, Damaged(usize) }

structure! { Counters =>
    findings: u64, findings_unrecorded: u64, events_unrecorded: u64, slots_used: u32,
}
enumeration! { Phase => Unused, Writing, Sealed, Free, Pinned }
structure! { Ring => control: &'static Control, states: &'static [AtomicU32] }
