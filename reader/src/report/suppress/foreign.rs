//! Recognises other tools' suppression files, and says how their rules are written here.

use super::condition::Key;
use crate::symbols::{demangle, without_parameters};
use crate::text::file_name;

/// How Valgrind names the functions that it replaces. Here they are a finding's call, and no frame.
const REPLACED: [&str; 24] = [
    "malloc",
    "calloc",
    "realloc",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "valloc",
    "free",
    "memcpy",
    "memmove",
    "memset",
    "memcmp",
    "memchr",
    "strlen",
    "strcpy",
    "strncpy",
    "strcat",
    "strncat",
    "strcmp",
    "strncmp",
    "strchr",
    "stpcpy",
    "strdup",
    "strndup",
];

/// What to say of the entry that starts at the first of `lines`, if it is another tool's.
pub(super) fn explain(lines: &[&str]) -> Option<String> {
    let (format, rule) = valgrind(lines).or_else(|| sanitizer(lines.first()?))?;
    let advice = match rule {
        Some(rule) => format!("the equivalent rule is `{rule}`"),
        None => "this entry has no equivalent here".into(),
    };
    let generated = "`cutrace report --format suppressions` writes rules for a run's findings";
    Some(format!("expected key=pattern, but this is {format}'s format; {advice}, and {generated}"))
}

/// A format's name, and the entry as a rule.
type Translation = (&'static str, Option<String>);

fn rule(kind: Option<&str>, key: Key, pattern: &str) -> String {
    let conditions = kind.map(|kind| Key::Kind.written(kind)).into_iter().chain([key.written(pattern)]);
    conditions.collect::<Vec<_>>().join(" ")
}

/// An entry is `{`, a name, `Memcheck:Leak` or its like, some frames from the innermost on, and `}`.
fn valgrind(lines: &[&str]) -> Option<Translation> {
    // `--gen-suppressions` writes its entries between lines of the log, which start with `==pid==`.
    let mut lines = lines.iter().skip_while(|line| line.is_empty() || line.starts_with("=="));
    lines.next().filter(|line| **line == "{")?;
    let entry = lines.take_while(|line| **line != "}").filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut fields = entry.skip(1).filter_map(|line| line.split_once(':'));
    let kind = match fields.next()?.1 {
        "Leak" => Some("leak"),
        "Free" => Some("*-free"),
        "Overlap" => Some("overlap"),
        "Jump" => Some("crash"),
        // An invalid address may be an overflow, an underflow or a use after free.
        other if other.starts_with("Addr") || other == "Param" => None,
        _ => return Some(("Valgrind", None)),
    };
    let frame = fields.find_map(|(label, value)| match (label, value.trim()) {
        (_, "*") => None,
        ("fun", symbol) => {
            let name = demangle(symbol.as_bytes());
            let is_replaced =
                REPLACED.contains(&&*name) || name.starts_with("operator new") || name.starts_with("operator delete");
            Some(rule(kind, Key::Function, without_parameters(&name))).filter(|_| !is_replaced)
        }
        ("obj", path) if !path.contains("vgpreload") => Some(rule(kind, Key::Module, file_name(path))),
        ("src", position) => Some(rule(kind, Key::File, position.split(':').next()?)),
        _ => None,
    });
    Some(("Valgrind", frame.or(kind.map(|kind| Key::Kind.written(kind)))))
}

/// A pattern matches any part of a function, a file or a module, unless `^` or `$` ties it to an end.
fn sanitizer(line: &str) -> Option<Translation> {
    let (label, pattern) = line.split_once(':')?;
    let pattern = pattern.trim();
    let is_file = [".c", ".cc", ".cpp", ".cu", ".h", ".hpp"].iter().any(|extension| pattern.ends_with(extension));
    let (format, kind, key) = match label.trim() {
        "leak" if pattern.contains(".so") => ("LeakSanitizer", Some("leak"), Key::Module),
        "leak" if is_file || pattern.contains('/') => ("LeakSanitizer", Some("leak"), Key::File),
        "leak" => ("LeakSanitizer", Some("leak"), Key::Function),
        "interceptor_name" => ("AddressSanitizer", None, Key::Call),
        "interceptor_via_fun" => ("AddressSanitizer", None, Key::Function),
        "interceptor_via_lib" => ("AddressSanitizer", None, Key::Module),
        "odr_violation" => return Some(("AddressSanitizer", None)),
        "race" | "race_top" | "deadlock" | "mutex" | "thread" | "called_from_lib" => {
            return Some(("ThreadSanitizer", None));
        }
        _ => return None,
    };
    let start = if pattern.starts_with(['^', '*']) { "" } else { "*" };
    let end = if pattern.ends_with(['$', '*']) { "" } else { "*" };
    Some((format, Some(rule(kind, key, &format!("{start}{}{end}", pattern.trim_matches(['^', '$']))))))
}
