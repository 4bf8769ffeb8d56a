//! A crash that came from where the program went, and not from the data that it touched.

use cutrace_format::finding::{Detail, Finding, Kind};

use super::finding::detail;
use super::headline::NULL_PAGES;
use crate::symbols::{Jump, Symbolizer, missing_code};
use crate::trace::Trace;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum BadJump {
    /// To an address without code, with a return address on top of the stack.
    CallTo(u64),
    /// The same without one, as after a return.
    To(u64),
    /// To an address that the processor refuses before it jumps, and does not tell.
    Refused(Jump),
}

impl BadJump {
    pub fn of(finding: &Finding, trace: &Trace, symbolizer: &Symbolizer) -> Option<Self> {
        if let Some(address) = missing_code(finding) {
            let has_caller = finding.stack.get(1).is_some_and(|caller| caller.module != 0);
            return Some(if has_caller { Self::CallTo(address) } else { Self::To(address) });
        }
        let signal = detail!(finding, Detail::Signal(signal) => signal)?;
        if finding.kind != Kind::Crash || (signal.number, signal.code) != (libc::SIGSEGV, libc::SI_KERNEL) {
            return None;
        }
        symbolizer.interrupted_jump(trace, *finding.stack.first()?).map(Self::Refused)
    }

    pub fn cause(self) -> String {
        match self {
            Self::CallTo(0) => "a call goes through a null function pointer".into(),
            Self::CallTo(address) => format!("a call goes through a wild function pointer, {address:#x},"),
            Self::To(address) => format!("the program jumps to {address:#x}, where there is no code"),
            Self::Refused(Jump::Call) => "a call goes through a wild function pointer".into(),
            Self::Refused(Jump::Return) => "a return goes to a wild address".into(),
        }
    }

    pub fn help(self) -> &'static str {
        match self {
            Self::CallTo(0) => "was the pointer never set, or is it a weak or looked-up symbol that is missing?",
            Self::CallTo(..NULL_PAGES) => "was a small number or a marker, such as SIG_IGN, taken for a function?",
            Self::CallTo(_) | Self::Refused(Jump::Call) => {
                "was the pointer or its object overwritten or freed, or its library unloaded?"
            }
            Self::To(_) | Self::Refused(Jump::Return) => "did a store past a local array overwrite a return address?",
        }
    }
}
