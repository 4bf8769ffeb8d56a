//! Writes the traces of this library's tests as the calls that a program made.

use cutrace_format::event::{CudaAction, CudaEvent, HostEvent, Note, Operation, Site, Tick};
use cutrace_format::finding::Position;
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

    fn site(&mut self, call: &str, operation: Operation) -> Site {
        *self.events.entry(self.stream).or_default() += 1;
        let stack = self.builder.stack(&[Frame { module: 0, address: self.frame }]);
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
