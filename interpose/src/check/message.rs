//! The short message that a bare preload prints at once. The reader writes the full report.

#![forbid(unsafe_code)]

use cutrace_format::finding::{Access, Bound, Detail, Detection, Finding, Kind, Object, Region, signal_name};
use cutrace_format::record::Frame;

use crate::env::{config, process};
use crate::loader::modules;
use crate::sys::stderr::printable;
use crate::unwind::python::lines;

fn noun(object: &Object) -> String {
    let thing = match object.region {
        Region::Stack => "stack buffer".into(),
        Region::Global => {
            format!("global{}", object.name.as_ref().map(|name| format!(" `{}`", printable(name))).unwrap_or_default())
        }
        region => format!("{} block", region.name()),
    };
    match object.bound {
        Bound::Unknown => format!("a {thing}"),
        Bound::Frame { .. } => format!("a {thing} with at most {} bytes of room", object.size),
        _ => format!("a {thing} of {} bytes", object.size),
    }
}

/// The innermost frame, and the Python line that has called it.
fn place(stack: &[Frame]) -> Option<String> {
    let frame = stack.first()?;
    let module = modules::by_id(frame.module).map(|module| printable(module.file_name()) + "+");
    let line = lines::innermost(stack).map(|line| format!(" from {}:{}", printable(&line.file), line.number));
    Some(format!("{}{:#x}{}", module.unwrap_or_default(), frame.address, line.unwrap_or_default()))
}

fn what_happened(finding: &Finding) -> String {
    let (mut signal, mut kernel) = (None, None);
    for detail in &finding.details {
        match detail {
            Detail::Signal(fault) => signal = signal_name(fault.number),
            Detail::Launch(launch) => kernel = Some(printable(&launch.kernel)),
            _ => {}
        }
    }
    let plain = match (finding.detection, finding.access) {
        (Detection::Device, _) => "a kernel",
        (_, Some(Access::Read)) => "a load",
        _ => "a store",
    };
    let actor = kernel.map(|name| format!("kernel {name}")).or(finding.call.clone()).unwrap_or(plain.into());
    let object = finding.object.as_ref().map_or("memory that is no block".into(), noun);
    let verb = if finding.access == Some(Access::Read) { "reads" } else { "writes" };
    let bytes =
        finding.size.map(|size| format!(" {size} byte{}", if size == 1 { "" } else { "s" })).unwrap_or_default();
    let offset =
        finding.offset().filter(|offset| *offset != 0).map(|offset| format!(" offset {offset} of")).unwrap_or_default();
    match finding.kind {
        Kind::Overflow | Kind::Underflow => format!("{actor} {verb}{bytes} at{offset} {object}"),
        Kind::UseAfterFree => format!("{actor} {verb}{bytes} at{offset} {object} that was freed"),
        Kind::DoubleFree => format!("{actor} of {object} that was freed already"),
        Kind::InvalidFree => format!("{actor} of{offset} {object}"),
        Kind::MismatchedFree => format!("{actor} does not match the allocation of {object}"),
        Kind::Overlap => format!("{actor} copies{bytes} between ranges that overlap"),
        Kind::BadLimit => format!("{actor} is given a limit larger than {object}"),
        Kind::WrongDirection => format!("{actor} is given a direction that its pointers contradict"),
        Kind::Leak => format!("nothing points to {object}"),
        Kind::StackExhaustion => "a thread has used up its stack".into(),
        Kind::Crash => signal.unwrap_or("a fatal signal").into(),
        Kind::DeviceFault => format!("{actor} faulted on the device"),
    }
}

pub fn describe(finding: &Finding) -> String {
    let allocation = finding.object.as_ref().and_then(|object| place(&object.allocated));
    let is_stack_innocent = matches!(finding.detection, Detection::AtFree | Detection::AtExit);
    let location = match (place(&finding.stack), allocation) {
        (Some(culprit), _) if !is_stack_innocent => format!(", at {culprit}"),
        (_, Some(allocation)) => format!(", allocated at {allocation}"),
        _ => String::new(),
    };
    format!("{}: {}{location}", finding.kind.name(), what_happened(finding))
}

/// Quotes a path for a shell, as far as it can be shown safely.
fn quoted(path: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+".contains(byte);
    let escaped =
        |byte: &u8| if is_plain(byte) || *byte == b' ' { char::from(*byte).into() } else { format!("\\x{byte:02x}") };
    let text: String = path.iter().map(escaped).collect();
    if path.iter().all(is_plain) { text } else { format!("$'{text}'") }
}

pub fn announce(sentence: &str, is_recorded: bool) -> String {
    let more = config::output_folder()
        .filter(|_| is_recorded)
        .map(|folder| format!("cutrace: for the full report, run: cutrace report {}\n", quoted(folder)));
    format!("cutrace: {} ({}): {sentence}\n{}", config::get().program, process::id(), more.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_harmless_word() {
        assert_eq!(quoted(b"/tmp/a.1"), "/tmp/a.1");
        assert_eq!(quoted(b"/a b/'$(x)\x1b"), r"$'/a b/\x27\x24\x28x\x29\x1b'");
    }

    #[test]
    fn names_the_call_and_both_sizes() {
        let object = Some(Object { start: 64, size: 11, ..Object::default() });
        let finding =
            Finding { call: Some("strcpy".into()), address: Some(64), size: Some(12), object, ..Finding::default() };
        assert_eq!(describe(&finding), "overflow: strcpy writes 12 bytes at a heap block of 11 bytes");
    }
}
