//! A finding in words: what happened, what it did, what probably caused it and what to try next.

use cutrace_format::finding::{Access, Bound, Detail, Detection, Kind, Outcome, Region};

use super::Finding;
use super::finding::detail;
use super::headline::{NULL_PAGES, bytes, excess, headline};
use crate::symbols::{demangle, without_parameters};
use crate::text::{counted, grouped, lossy, shell_word, size};

const MAX_TEXT: usize = 100;
const POINTER_BYTES: u64 = 8;

/// The words of a report. They may hold a traced program's control characters, so escape them.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Explanation {
    /// The sentence that says what the bug is.
    pub headline: String,
    /// Labelled values, such as the text, the format and the limit.
    pub facts: Vec<(&'static str, String)>,
    /// What it did to the program.
    pub notes: Vec<String>,
    /// The likely cause, and what to try next.
    pub help: Vec<String>,
}

/// Puts a finding into words.
pub fn explain(finding: &Finding) -> Explanation {
    let mut words = Explanation { headline: headline(finding), ..Explanation::default() };
    words.notes.extend(consequence(finding).map(String::from));
    finding.recorded.details.iter().for_each(|detail| words.add(finding, detail));
    if finding.follows_damage && matches!(finding.kind, Kind::Crash | Kind::DeviceFault) {
        words
            .notes
            .push("an earlier finding damaged this process's memory and may be the cause; fix that first".into());
    }
    words.help.extend(likely_cause(finding));
    words.help.extend(next_step(finding));
    words
}

impl Explanation {
    fn add(&mut self, finding: &Finding, detail: &Detail) {
        let (facts, notes) = (&mut self.facts, &mut self.notes);
        match detail {
            Detail::Text(text) => {
                // What an unterminated string runs into is cutrace's fill pattern, which says nothing.
                let whole = lossy(text);
                let shown: String =
                    whole.trim_end_matches(char::REPLACEMENT_CHARACTER).chars().take(MAX_TEXT).collect();
                facts.push(("text", format!("\"{shown}\"{}", if shown == whole { "" } else { "..." })));
            }
            Detail::Format(format) => facts.push(("format", format!("\"{}\"", lossy(format)))),
            Detail::Limit(limit) => facts.push(("limit", bytes(*limit))),
            Detail::Signal(signal) => {
                if let Some(address @ 1..NULL_PAGES) = signal.address.filter(|_| signal.number == libc::SIGSEGV) {
                    notes
                        .push(format!("the address is {address:#x}, as for a field or an element at offset {address}"));
                }
                if signal.masked {
                    notes.push(
                        "the program's own handler caught this signal and hid it by ending in another way".into(),
                    );
                }
                if signal.poison_in_registers {
                    notes.push(
                        "a register held cutrace's fill pattern, so a value was read from freed memory or past a block"
                            .into(),
                    );
                }
            }
            Detail::Recursion(recursion) => {
                facts.push(("depth", counted(recursion.depth, "frame")));
                facts.push(("limit", format!("{} of stack", size(recursion.stack_limit))));
            }
            Detail::Leaked { indirect: true, blocks, bytes: lost }
                if detail!(finding.recorded, Detail::Leaked { indirect: false, .. } => ()).is_some() =>
            {
                notes.push(format!(
                    "{} in {} from the same place can be reached only through lost blocks",
                    bytes(*lost),
                    counted(*blocks, "more block")
                ));
            }
            Detail::Leaked { indirect: true, .. } => notes.push("only other lost blocks point to this memory".into()),
            Detail::Leaked { .. } => notes.push("nothing points to this memory at exit".into()),
            Detail::Launch(launch) => {
                let [grid, block] = [launch.grid, launch.block].map(|[x, y, z]| format!("{x}x{y}x{z}"));
                facts.extend(finding.kernel.clone().map(|kernel| ("kernel", kernel)));
                facts.push(("launch", format!("number {}, grid {grid}, block {block}", grouped(launch.number))));
            }
            Detail::LaunchRange { first, last, kernels } => {
                let names: Vec<_> = kernels.iter().map(|name| without_parameters(&demangle(name)).to_owned()).collect();
                let among = if names.is_empty() { String::new() } else { format!(", among them {}", names.join(", ")) };
                facts.push((
                    "launch",
                    match first == last {
                        true => format!("number {}{among}", grouped(*first)),
                        false => format!("one of numbers {} to {}{among}", grouped(*first), grouped(*last)),
                    },
                ));
            }
            Detail::CudaError(error) if finding.kind != Kind::DeviceFault => facts.push(("status", error.clone())),
            // The headline or a stack has the rest.
            _ => {}
        }
    }
}

/// Whether memory was damaged, and how the error came to light.
fn consequence(finding: &Finding) -> Option<&'static str> {
    let (detection, outcome) = (finding.recorded.detection, finding.recorded.outcome);
    let bound = finding.object.as_ref().map(|object| object.bound);
    let reaches_registers = matches!(bound, Some(Bound::Frame { .. }));
    Some(match (finding.kind, detection, outcome) {
        (Kind::Leak | Kind::Crash | Kind::StackExhaustion, ..) => return None,
        (Kind::DeviceFault, ..) => "the context is lost, so every later CUDA call fails with this error",
        (_, Detection::AtFree, _) => "memory was damaged; that came to light when the block was freed or resized",
        (_, Detection::AtReuse, _) => "memory was damaged; that came to light when the block left quarantine",
        (_, Detection::AtExit, _) => "memory was damaged; that came to light at exit",
        (_, Detection::AtCrash, _) => "memory was damaged; that came to light when the process crashed",
        (_, Detection::GuardPage, _) => "a guard page stopped it, so no memory was damaged",
        (Kind::BadLimit, _, Outcome::FortifyAborted) => {
            "no byte strays, but the limit is why glibc said \"*** buffer overflow detected ***\""
        }
        (_, _, Outcome::FortifyAborted) => {
            "this is why glibc said \"*** buffer overflow detected ***\"; no memory was damaged"
        }
        (_, _, Outcome::Skipped) => "cutrace skipped the call, so no memory was damaged",
        (_, _, Outcome::Clamped) => "cutrace cut the call to fit, so no memory was damaged",
        (_, _, Outcome::Aborted) => "cutrace stopped the process before any damage",
        (_, _, Outcome::Refused) => "CUDA refused the call with an error code, so it did nothing",
        (_, _, Outcome::Fatal) => "the process or its CUDA context did not survive this",
        (Kind::Overlap, ..) => "the copy ran, and what it left in the destination is undefined",
        (Kind::MismatchedFree, ..) => "no memory was damaged here, but another allocator may not forgive this",
        (Kind::WrongDirection, ..) => "the copy ran, but CUDA does not promise its result",
        _ if finding.damaged_memory() && reaches_registers => {
            "memory was damaged, up to the saved registers or the return address of the buffer's frame"
        }
        _ if finding.damaged_memory() => {
            "memory was damaged: without cutrace, these bytes may belong to something else"
        }
        _ if finding.access == Some(Access::Read) => {
            "no memory was damaged, but the program got bytes that are not its data"
        }
        _ => return None,
    })
}

fn is_string_call(call: &str) -> bool {
    call.starts_with("st") || call.starts_with("wc") || call.contains("printf") || call.contains("scanf")
}

/// What the numbers suggest.
fn likely_cause(finding: &Finding) -> Option<String> {
    let object = finding.object.as_ref().filter(|object| !matches!(object.bound, Bound::Frame { .. }));
    let (room, length) = (object?.size?, finding.size?);
    let call = finding.call.as_deref().filter(|_| finding.recorded.detection == Detection::Call).unwrap_or_default();
    if finding.kind != Kind::Overflow {
        return None;
    }
    let is_allocated = !matches!(object?.region, Region::Stack | Region::Global);
    let limit = detail!(finding.recorded, Detail::Limit(limit) => *limit);
    let ratio = (finding.offset == Some(0) && room > 0 && length.is_multiple_of(room)).then(|| length / room);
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
        (1..=8, _) if call.is_empty() && finding.offset == Some(room as i64) => {
            "this is right after the last element: does an index go one too far?".into()
        }
        _ => return None,
    })
}

fn next_step(finding: &Finding) -> Option<String> {
    let recorded = &finding.recorded;
    let trace = finding.trace.to_string_lossy();
    let is_range = detail!(recorded, Detail::LaunchRange { first, last, .. } => first != last) == Some(true);
    let is_wild = detail!(recorded, Detail::Signal(signal) => {
        signal.poison_in_registers || signal.number == libc::SIGSEGV && signal.address >= Some(NULL_PAGES)
    });
    Some(match finding.kind {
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
        Kind::MismatchedFree if detail!(recorded, Detail::DeletedSize(_) => ()).is_some() => {
            "is an object deleted through a base class that has no virtual destructor?".into()
        }
        Kind::StackExhaustion if finding.cycle.is_empty() => {
            "a local array or alloca may be too large; `ulimit -s` raises the main thread's limit".into()
        }
        Kind::StackExhaustion => {
            "if the recursion is deep and not endless, a larger stack (`ulimit -s`) gets past it".into()
        }
        Kind::Crash if is_wild == Some(true) && !finding.follows_damage => {
            "--guard stops the program at its first stray load or store, which may be earlier".into()
        }
        Kind::Overflow | Kind::Underflow | Kind::DeviceFault if is_range => {
            "--guard makes the stray access fault in the launch that makes it".into()
        }
        _ => return None,
    })
}
