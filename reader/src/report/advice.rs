//! What probably caused a finding, and what to try next.

use cutrace_format::finding::{Access, Bound, Detail, Detection, Kind, Outcome, Region};

use super::Finding;
use super::finding::detail;
use super::headline::{NULL_PAGES, bytes, excess};
use super::in_kernel::is_spare_thread;
use crate::text::{counted, shell_word};

const POINTER_BYTES: u64 = 8;

fn is_string_call(call: &str) -> bool {
    call.starts_with("st") || call.starts_with("wc") || call.contains("printf") || call.contains("scanf")
}

/// What the numbers suggest.
pub(super) fn likely_cause(finding: &Finding) -> Option<String> {
    let object = finding.object.as_ref().filter(|object| !matches!(object.bound, Bound::Frame { .. }));
    let (room, length) = (object?.size?, finding.size?);
    let call = finding.call.as_deref().filter(|_| finding.recorded.detection == Detection::Call).unwrap_or_default();
    if finding.kind != Kind::Overflow {
        return None;
    }
    let is_allocated = !matches!(object?.region, Region::Stack | Region::Global);
    let limit = detail!(finding.recorded, Detail::Limit(limit) => *limit);
    let is_multiple = finding.offset == Some(0) && length.is_multiple_of(room);
    let ratio = length.checked_div(room).filter(|_| is_multiple);
    let is_wide = call.starts_with("wc") || call.starts_with("wmem");
    Some(match (excess(finding)?, finding.access) {
        _ if (length as i64) < 0 => {
            "the length is negative: a subtraction wrapped, or an error code was used as a size".into()
        }
        (_, Some(Access::Read)) if is_string_call(call) && limit.is_none() => {
            "the string has no terminator inside its buffer".into()
        }
        (1, _) if is_string_call(call) => "one byte short: was room left for the terminator?".into(),
        (4, _) if is_wide => "one wide character short: was room left for the terminator?".into(),
        _ if is_wide && ratio == Some(4) => {
            "the call counts wide characters of 4 bytes: was the buffer sized in bytes?".into()
        }
        _ if room == POINTER_BYTES && is_allocated && !is_string_call(call) && excess(finding) >= Some(4) => {
            "the block has exactly 8 bytes: was it sized with the sizeof of a pointer?".into()
        }
        _ if room == 0 => "the block was allocated with a size of 0".into(),
        _ if !is_string_call(call) && matches!(ratio, Some(2..=16)) => {
            format!(
                "the length is exactly {} times the buffer: was one counted in elements and the other in bytes, or taken from another buffer?",
                ratio?
            )
        }
        _ if limit > Some(room) => format!("the limit is larger than the buffer's {}", bytes(room)),
        (1..=8, _) if call.is_empty() && finding.offset == Some(room as i64) && !is_spare_thread(finding) => {
            "this is right after the last element: does an index go one too far?".into()
        }
        _ => return None,
    })
}

pub(super) fn next_step(finding: &Finding) -> Option<String> {
    let recorded = &finding.recorded;
    let trace = finding.trace.to_string_lossy();
    let region = finding.object.as_ref().map(|object| object.region);
    let is_range = detail!(recorded, Detail::LaunchRange { first, last, .. } => first != last) == Some(true);
    let is_wild = detail!(recorded, Detail::Signal(signal) => {
        signal.poison_in_registers || signal.number == libc::SIGSEGV && signal.address >= Some(NULL_PAGES)
    });
    Some(match finding.kind {
        _ if finding.is_overtaken_call() => {
            "free on the same stream, have the free's stream wait for an event, or synchronise first".into()
        }
        _ if finding.is_found_later() && region == Some(Region::Managed) => {
            "managed memory cannot be guarded; to see the line that stored, watch that offset in a debugger".into()
        }
        _ if finding.is_found_later() => {
            format!("to see the line that stored, run again with --guard-from {}", shell_word(&trace))
        }
        _ if recorded.outcome == Outcome::FortifyAborted => {
            let room = finding.object.as_ref()?.size?.checked_sub_signed(finding.offset?)?;
            let cut = match &finding.source {
                _ if finding.kind == Kind::BadLimit => format!("the limit to {}", bytes(room)),
                Some(_) if room > 0 && !finding.call.as_ref()?.contains('w') => {
                    format!("the text to {}", counted(room - 1, "character"))
                }
                _ => format!("the call to {}", bytes(room)),
            };
            format!("--on-error clamp would cut {cut} and carry on")
        }
        Kind::Overlap if finding.call.as_deref() == Some("memcpy") => "memmove allows its ranges to overlap".into(),
        Kind::WrongDirection => {
            "swap the pointers or the direction; cudaMemcpyDefault takes it from the pointers".into()
        }
        Kind::MismatchedFree if matches!(finding.call.as_deref(), Some("free_sized" | "free_aligned_sized")) => {
            "pass what the block was last allocated or resized with, or call free".into()
        }
        Kind::MismatchedFree if detail!(recorded, Detail::DeletedSize(_) => ()).is_some() => {
            "is an object deleted through a base class that has no virtual destructor?".into()
        }
        Kind::StackExhaustion if finding.cycle.is_empty() => {
            "a local array or alloca may be too large; `ulimit -s` raises the main thread's limit".into()
        }
        Kind::StackExhaustion => {
            "if the recursion is deep and not endless, a larger stack (`ulimit -s`) gets past it".into()
        }
        Kind::Crash if is_wild == Some(true) && !finding.follows_damage && finding.cause.is_none() => {
            "--guard stops the program at its first stray load or store, which may be earlier".into()
        }
        // A kernel passes the guard pages of these.
        _ if matches!(region, Some(Region::Pinned | Region::Managed)) => return None,
        Kind::Overflow | Kind::Underflow | Kind::DeviceFault if is_range && finding.kernel_stack.is_empty() => {
            "--guard makes the stray access fault in the launch that makes it".into()
        }
        _ => return None,
    })
}
