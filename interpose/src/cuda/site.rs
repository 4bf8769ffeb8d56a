//! The call that a hook is serving, as it appears in events and findings.

use cutrace_format::StackId;
use cutrace_format::event::{CudaAction, CudaEvent};
use cutrace_format::finding::{Finding, Kind, Outcome};
use cutrace_format::options::OnError;
use cutrace_format::record::{Caveat, Record};

use super::types::{Handle, STREAM_LEGACY, STREAM_PER_THREAD, Status};
use crate::services::{self, Call};
use crate::sys::lock::Lock;

/// A hooked function's name in the trace.
pub struct Name {
    pub text: &'static str,
    pub call: Call,
}

impl Name {
    pub const fn new(text: &'static str) -> Self {
        Self { text, call: Call::new(text) }
    }

    /// Lends this name to the driver call that `runtime_call` makes, so that the two count as one.
    pub fn lend(&'static self, runtime_call: impl FnOnce() -> Status) -> Status {
        let word = services::thread_word();
        word.set(std::ptr::from_ref(self) as usize);
        let status = runtime_call();
        word.set(0);
        status
    }

    fn borrowed() -> Option<&'static Self> {
        // SAFETY: only `lend` sets the word, to a static name.
        unsafe { (services::thread_word().replace(0) as *const Self).as_ref() }
    }
}

/// One exported symbol of a hooked function.
#[derive(Clone, Copy)]
pub struct Hook {
    pub name: &'static Name,
    /// What a null stream means in this variant.
    pub default_stream: Handle,
}

impl Hook {
    pub fn resolve(self, stream: Handle) -> Handle {
        if stream == 0 { self.default_stream } else { stream }
    }

    /// The call being made on `stream`, which is 0 for a synchronous one.
    pub fn site(self, stream: Handle) -> Site {
        let name = Name::borrowed().unwrap_or(self.name);
        Site { name, stack: services::current_stack(), stream: self.resolve(stream) }
    }
}

#[derive(Clone, Copy)]
pub struct Site {
    pub name: &'static Name,
    pub stack: StackId,
    /// Never null, so it means the same in every variant of a driver call.
    pub stream: Handle,
}

impl Site {
    pub fn log(&self, device: u16, status: Status, action: CudaAction) {
        let stream = if self.stream == STREAM_LEGACY { 0 } else { self.stream };
        services::log(&self.name.call, CudaEvent { call: 0, stack: self.stack, device, stream, status, action });
    }

    /// A finding about this call, which has that outcome unless `--on-error abort` comes first.
    pub fn finding(&self, kind: Kind, outcome: Outcome) -> Finding {
        let (call, stack) = (Some(self.name.text.into()), services::frames(self.stack));
        let outcome = if services::options().on_error == OnError::Abort { Outcome::Aborted } else { outcome };
        Finding { kind, call, stack, outcome, ..Finding::default() }
    }
}

pub fn is_default_stream(stream: Handle) -> bool {
    matches!(stream, STREAM_LEGACY | STREAM_PER_THREAD)
}

/// Notes a limit on the checks, once.
pub fn caveat(sentence: &'static str) {
    static SAID: Lock<Vec<&str>> = Lock::new(Vec::new());
    if let Some(mut said) = SAID.lock().filter(|said| !said.contains(&sentence)) {
        said.push(sentence);
        services::note(Record::Caveat(Caveat::Cuda(sentence.into())));
    }
}
