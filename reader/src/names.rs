//! Short names for frames, programs, times and sizes, which the analyses' outputs share.

use crate::symbols::{Lead, Location, Row, demangle, fold, user_index, without_parameters};
use crate::text::{cut_to, file_name, lossy, printable};
use crate::trace::Trace;

/// A template's name can fill pages.
const MAX_LETTERS: usize = 100;

/// `parse (lexer.c:12)`, safe for a terminal.
pub fn brief(location: &Location) -> String {
    let position = match (&location.file, location.line, &location.module) {
        (Some(file), Some(line), _) => format!(" ({}:{line})", file_name(file)),
        (_, _, Some(module)) if location.function.is_some() => format!(" ({})", file_name(module)),
        _ => String::new(),
    };
    printable(&(shortened(without_parameters(&location.label())) + &position)).into()
}

/// A stack from the user's innermost frame out to `main`.
pub fn own_frames(stack: &[Location]) -> &[Location] {
    let own = &stack[user_index(stack).unwrap_or(0)..];
    own.split_inclusive(|frame| frame.function.as_deref() == Some("main")).next().unwrap_or_default()
}

/// At most so many of the frames that a report would not fold, from the user's innermost one outwards.
pub fn users_frames(stack: &[Location], most: usize) -> Vec<&Location> {
    let rows = fold(&stack[user_index(stack).unwrap_or(0)..], Lead::Request).into_iter();
    rows.filter_map(|row| if let Row::Frame(frame) = row { Some(frame) } else { None }).take(most).collect()
}

pub fn shortened(name: &str) -> String {
    cut_to(MAX_LETTERS, name)
}

pub fn kernel_name(trace: &Trace, id: u32) -> String {
    trace.kernel_name(id).filter(|name| !name.is_empty()).map_or_else(|| format!("kernel {id}"), demangle)
}

pub fn command(trace: &Trace) -> Vec<String> {
    trace.process().command.iter().map(|word| lossy(word)).collect()
}

/// The program's name without its folder.
pub fn program(trace: &Trace) -> String {
    trace.process().command.first().map_or("?".into(), |program| file_name(&lossy(program)).into())
}

/// `250 µs`, `1.5 ms`, `12.25 s`.
pub fn seconds(micros: u64) -> String {
    let (scale, unit) = match micros {
        0 => return "0 s".into(),
        1..1000 => (1.0, "µs"),
        1000..1_000_000 => (1e3, "ms"),
        _ => (1e6, "s"),
    };
    format!("{} {unit}", (100.0 * micros as f64 / scale).round() / 100.0)
}

/// `512`, `4K`, `1.5G`.
pub fn short_size(bytes: u64) -> String {
    let power = bytes.max(1).ilog2() / 10;
    let figure = (100.0 * bytes as f64 / (1u64 << (10 * power)) as f64).round() / 100.0;
    format!("{figure}{}", ["", "K", "M", "G", "T", "P", "E"][power as usize])
}
