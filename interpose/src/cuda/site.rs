//! The call that a hook is serving, as it appears in events and findings.

use cutrace_format::StackId;
use cutrace_format::event::{CudaAction, CudaEvent};
use cutrace_format::finding::{Finding, Kind, Outcome};
use cutrace_format::options::OnError;
use cutrace_format::record::Caveat;

use super::host::{self, Call};
use super::types::{Handle, STREAM_LEGACY, STREAM_PER_THREAD, Status};
use crate::env::caveats;

/// A hooked function's name in the trace.
pub struct Name {
    pub text: &'static str,
    pub call: Call,
}

thread_variable! {
    /// The runtime's call that the thread is in, until a driver call has taken its name.
    fn lent_name() -> &Cell<Option<&'static Name>>;
}

impl Name {
    pub const fn new(text: &'static str) -> Self {
        Self { text, call: Call::new(text) }
    }

    /// Lends this name to the driver call that `runtime_call` makes, so that the two count as one.
    pub fn lend(&'static self, runtime_call: impl FnOnce() -> Status) -> Status {
        lent_name().set(Some(self));
        let status = runtime_call();
        lent_name().set(None);
        status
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
        let name = lent_name().take().unwrap_or(self.name);
        Site { name, stack: host::current_stack(), stream: self.resolve(stream) }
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
        host::log(&self.name.call, CudaEvent { call: 0, stack: self.stack, device, stream, status, action });
    }

    /// A finding about this call, which has that outcome unless `--on-error abort` comes first.
    pub fn finding(&self, kind: Kind, outcome: Outcome) -> Finding {
        let (call, stack) = (Some(self.name.text.into()), host::frames(self.stack));
        let outcome = if host::options().on_error == OnError::Abort { Outcome::Aborted } else { outcome };
        Finding { kind, call, stack, outcome, ..Finding::default() }
    }
}

pub fn is_default_stream(stream: Handle) -> bool {
    matches!(stream, STREAM_LEGACY | STREAM_PER_THREAD)
}

/// Notes a limit on the checks, once.
pub fn caveat(sentence: &'static str) {
    caveats::note(Caveat::Cuda(sentence.into()));
}
