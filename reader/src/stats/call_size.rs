//! The one size of a call that logs several accesses.
//!
//! `sprintf` logs its format, each string argument and then its output; `readv` logs each of its buffers.
//! Other hooked calls may run between two of them, so a call's size is settled only when its thread makes
//! the next call from the same site.

use cutrace_format::event::{HostEvent, Operation};

/// Which of a call's accesses make its size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SizeRule {
    /// The largest write, such as `strncpy`'s or `readlink`'s result. Without any, the first read.
    Main,
    /// The output, which comes after what `%n` stores.
    LastWrite,
    AllWrites,
    AllReads,
    /// It prints to a stream or a new block, and the trace does not hold how much.
    Unknown,
}

const PRINT_INTO_BUFFER: [&str; 6] = ["sprintf", "vsprintf", "snprintf", "vsnprintf", "swprintf", "vswprintf"];
const PRINT_MESSAGE: [&str; 12] =
    ["syslog", "vsyslog", "err", "errx", "verr", "verrx", "warn", "warnx", "vwarn", "vwarnx", "error", "error_at_line"];
/// Their one read is only a probe of the source's first byte.
const CONVERT: [&str; 4] = ["mbstowcs", "wcstombs", "mbsrtowcs", "wcsrtombs"];

impl SizeRule {
    pub fn of(call: &str) -> Self {
        match call {
            _ if PRINT_INTO_BUFFER.contains(&call) => Self::LastWrite,
            _ if call.ends_with("printf") || PRINT_MESSAGE.contains(&call) => Self::Unknown,
            _ if call.ends_with("scanf") || call.contains("readv") || CONVERT.contains(&call) => Self::AllWrites,
            "recvmsg" | "recvmmsg" => Self::AllWrites,
            _ if call.contains("writev") => Self::AllReads,
            "sendmsg" | "sendmmsg" | "vmsplice" => Self::AllReads,
            _ => Self::Main,
        }
    }
}

/// A call of which more accesses may come.
#[derive(Debug, Clone, Copy)]
pub(super) struct OpenCall {
    pub stream: u32,
    pub size: u64,
    has_written: bool,
}

impl OpenCall {
    #[inline]
    pub fn new(stream: u32, rule: SizeRule, first: &HostEvent) -> Self {
        let size = if rule == SizeRule::Main { first.size } else { 0 };
        let mut call = Self { stream, size, has_written: false };
        call.add(rule, first);
        call
    }

    #[inline]
    pub fn add(&mut self, rule: SizeRule, access: &HostEvent) {
        let writes = access.site.operation == Operation::Write;
        self.size = match (rule, writes) {
            (SizeRule::Main, true) if self.has_written => self.size.max(access.size),
            (SizeRule::Main | SizeRule::LastWrite, true) => access.size,
            (SizeRule::AllWrites, true) | (SizeRule::AllReads, false) => self.size.saturating_add(access.size),
            _ => self.size,
        };
        self.has_written |= writes;
    }
}
