//! Writes the traces of this library's tests as the calls that a program made.

use cutrace_format::StackId;
use cutrace_format::event::{CudaAction, CudaEvent, HostEvent, Note, Operation, Site, Tick};
use cutrace_format::extension::Extension;
use cutrace_format::finding::{Position, Region};
use cutrace_format::inventory::{ListedBlock, Origin, Rows, Stamp, Total};
use cutrace_format::record::{Frame, Process};
use foldhash::HashMap;

use crate::trace::{Trace, TraceBuilder};

/// Where a script's heap lies: the first MiB from here.
pub const HEAP: u64 = 0x7000_0000;

pub struct Script {
    pub builder: TraceBuilder,
    stream: u32,
    frame: u64,
    events: HashMap<u32, u64>,
}

impl Script {
    /// Process 1, with its heap mapped.
    pub fn new() -> Self {
        let mut script = Self::of(Process { pid: 1, ..Process::default() });
        script.note(Note::HeapMapped { start: HEAP, length: 1 << 20 }).on(0, 1, 0);
        script
    }

    /// The trace's id is the pid.
    pub fn of(process: Process) -> Self {
        Self {
            builder: TraceBuilder::new(process.pid.into(), process),
            stream: 0,
            frame: 1,
            events: HashMap::default(),
        }
    }

    /// Goes on in this stream, whose thread is 100 more.
    pub fn on(&mut self, stream: u32, epoch: u64, micros: u64) -> &mut Self {
        self.stream = stream;
        self.note(Note::Tick(Tick { epoch, micros, thread: 100 + stream }))
    }

    /// Makes the following calls from this address.
    pub fn from(&mut self, frame: u64) -> &mut Self {
        self.frame = frame;
        self
    }

    pub fn note(&mut self, note: Note) -> &mut Self {
        self.builder.note(self.stream, note);
        self
    }

    /// Where the next event goes.
    pub fn position(&self) -> Position {
        Position { stream: self.stream, event: self.events.get(&self.stream).copied().unwrap_or(0) }
    }

    fn stack(&mut self, frame: u64) -> StackId {
        self.builder.stack(&[Frame { module: 0, address: frame }])
    }

    /// An inventory whose time equals its epoch. A block is its frame, its address and its size, and is
    /// unlisted where the address is 0. Each has a frame of its own.
    pub fn inventory(&mut self, epoch: u64, blocks: &[(u64, u64, u64)]) -> &mut Self {
        let (mut totals, mut list) = (Rows::default(), Rows::default());
        for &(frame, start, size) in blocks {
            let stack = self.stack(frame);
            totals.push_total(&Total { region: Region::Heap, stack, blocks: 1, bytes: size });
            if start != 0 {
                list.push_block(ListedBlock { start, size, stack, origin: Origin::Malloc });
            }
        }
        for sheet in Rows::into_sheets(Stamp { epoch, micros: epoch, is_final: false }, totals, list) {
            self.builder.extension(&Extension::Inventory(sheet));
        }
        self
    }

    /// Leaves a gap in the stream, which lasts until this epoch.
    pub fn lose_until(&mut self, epoch: u64) -> &mut Self {
        self.builder.lose(self.stream, 100);
        self.on(self.stream, epoch, epoch)
    }

    /// A further access of the stream's last call of this function.
    pub fn and(&mut self, call: &str, operation: Operation, size: u64) -> &mut Self {
        let site = Site { continues: true, ..self.site(call, operation) };
        self.builder.event(self.stream, HostEvent { site, first: 1, second: 0, size });
        self
    }

    fn site(&mut self, call: &str, operation: Operation) -> Site {
        *self.events.entry(self.stream).or_default() += 1;
        let stack = self.stack(self.frame);
        Site { operation, continues: false, call: self.builder.call(call), stack }
    }

    pub fn host(&mut self, call: &str, operation: Operation, [first, second, size]: [u64; 3]) -> &mut Self {
        let site = self.site(call, operation);
        self.builder.event(self.stream, HostEvent { site, first, second, size });
        self
    }

    pub fn cuda(&mut self, call: &str, status: u32, action: CudaAction) -> &mut Self {
        let Site { call, stack, .. } = self.site(call, Operation::Allocate);
        self.note(Note::Cuda(CudaEvent { call, stack, device: 0, stream: 0, status, action }))
    }

    pub fn malloc(&mut self, address: u64, size: u64) -> &mut Self {
        self.host("malloc", Operation::Allocate, [address, 0, size])
    }

    pub fn realloc(&mut self, old: u64, new: u64, size: u64) -> &mut Self {
        self.host("realloc", Operation::Reallocate, [new, old, size])
    }

    pub fn free(&mut self, address: u64) -> &mut Self {
        self.host("free", Operation::Free, [address, 0, 0])
    }

    pub fn memset(&mut self, address: u64, size: u64) -> &mut Self {
        self.host("memset", Operation::Write, [address, 0, size])
    }

    pub fn build(self) -> Trace {
        self.builder.build()
    }
}
