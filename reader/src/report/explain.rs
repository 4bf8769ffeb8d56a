//! A finding in words: what happened, what it did, what probably caused it and what to try next.

use cutrace_format::finding::{Access, Bound, Detail, Detection, Kind, Outcome};

use super::advice::{likely_cause, next_step};
use super::finding::detail;
use super::headline::{NULL_PAGES, bytes, headline};
use super::unset;
use super::{Finding, Object, in_kernel, sequels};
use crate::symbols::{demangle, without_parameters};
use crate::text::{counted, grouped, lossy, size};

const MAX_TEXT: usize = 100;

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
    // What is known of the nearest kind need not hold for a newer one.
    let is_frozen_kind = finding.newer_kind().is_none();
    words.notes.extend(consequence(finding).filter(|_| is_frozen_kind).map(String::from));
    finding.recorded.details.iter().for_each(|detail| words.add(finding, detail));
    in_kernel::add_words(finding, &mut words);
    unset::add_words(finding, &mut words);
    if finding.object.as_ref().is_some_and(Object::is_pooled_tensor) {
        words.notes.push("the block is a tensor, which PyTorch's pool has rounded up; --unpool has exact sizes".into());
    }
    words.notes.extend(sequels::note(finding));
    if finding.follows_damage && finding.cause.is_none() && matches!(finding.kind, Kind::Crash | Kind::DeviceFault) {
        words
            .notes
            .push("an earlier finding damaged this process's memory and may be the cause; fix that first".into());
    }
    if is_frozen_kind {
        words.help.extend(finding.bad_jump.filter(|_| finding.cause.is_none()).map(|jump| jump.help().into()));
        words.help.extend(likely_cause(finding));
        words.help.extend(next_step(finding));
    }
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
                let is_data_fault = signal.number == libc::SIGSEGV && finding.bad_jump.is_none();
                if is_data_fault && let Some(address @ 1..NULL_PAGES) = signal.address {
                    notes
                        .push(format!("the address is {address:#x}, as for a field or an element at offset {address}"));
                }
                if signal.masked {
                    notes.push(
                        "the program's own handler caught this signal and hid it by ending in another way".into(),
                    );
                }
                if signal.poison_in_registers && finding.recorded.object.is_none() {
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
            Detail::Leaked { .. } if finding.is_from_check => {
                notes.push("nothing pointed to this memory at a check of the running process".into())
            }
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
        _ if finding.is_overtaken_call() => {
            "the free was seen to take effect first, so the bytes may be another block's"
        }
        _ if finding.is_from_check => "memory was damaged; that came to light at a check of the running process",
        (_, Detection::AtFree, _) => "memory was damaged; that came to light when the block was freed or resized",
        (_, Detection::AtReuse, _) => "memory was damaged; that came to light when the block left quarantine",
        (_, Detection::AtExit, _) => "memory was damaged; that came to light at exit",
        (_, Detection::AtCrash, _) => "memory was damaged; that came to light when the process crashed",
        _ if finding.is_known_from_crash() => {
            "the program crashed here on a value that came out of this block; the load may have been earlier, or may \
             have read a part that was never set"
        }
        (_, Detection::GuardPage, Outcome::Ran) if finding.access == Some(Access::Read) => {
            "a guard page caught it; the program went on, with bytes that are not its data"
        }
        (_, Detection::GuardPage, Outcome::Ran) => {
            "a guard page caught it, and the program went on; without cutrace, these bytes may belong to something else"
        }
        (_, Detection::GuardPage, _) => "a guard page stopped it, so no memory was damaged",
        (Kind::BadLimit, _, Outcome::FortifyAborted) => {
            "no byte strays, but the limit is why glibc said \"*** buffer overflow detected ***\""
        }
        (_, _, Outcome::FortifyAborted) => {
            "this is why glibc said \"*** buffer overflow detected ***\"; no memory was damaged"
        }
        (_, _, Outcome::Skipped) => "cutrace skipped the call, so no memory was damaged",
        (_, _, Outcome::Clamped) if finding.is_seen_by_twin() => {
            "cutrace skipped the access, and a skipped load gives zero; launches that it does not check still make it"
        }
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
