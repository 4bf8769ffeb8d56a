//! Which allocating and releasing calls belong together.

use cutrace_format::CallId;

use crate::trace::Trace;

/// Which calls may release a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum Family {
    #[default]
    Malloc,
    New,
    NewArray,
    Cuda,
    /// A piece of a framework's pool.
    Tensor,
    /// Virtual memory, or another process's block.
    Mapping,
    /// Host memory that was pinned where it is.
    Registration,
}

impl Family {
    /// The family that a host call allocates or releases.
    fn of_call(name: &str) -> Self {
        match name {
            "operator new" | "operator delete" => Self::New,
            "operator new[]" | "operator delete[]" => Self::NewArray,
            _ => Self::Malloc,
        }
    }
}

/// The family of each of a trace's calls, looked up when first needed.
pub(super) struct Families<'a> {
    trace: &'a Trace,
    known: Vec<Family>,
}

impl<'a> Families<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, known: Vec::new() }
    }

    #[inline]
    pub fn of(&mut self, call: CallId) -> Family {
        while self.known.len() <= call.into() {
            self.known.push(Family::of_call(self.trace.call_name(self.known.len() as CallId)));
        }
        self.known[usize::from(call)]
    }
}
