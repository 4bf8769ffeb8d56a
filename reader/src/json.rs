//! What every JSON output shares.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::symbols::Location;

pub(crate) fn write_document(document: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    write_escaped(&serde_json::to_string_pretty(document)?, out)?;
    writeln!(out)
}

/// JSON may hold DEL and the C1 controls as they are, but a terminal would obey them.
pub(crate) fn write_escaped(text: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut written = 0;
    for (start, control) in text.match_indices(|letter: char| letter.is_control() && letter != '\n') {
        write!(out, "{}\\u{:04x}", &text[written..start], control.chars().next().map_or(0, u32::from))?;
        written = start + control.len();
    }
    out.write_all(&text.as_bytes()[written..])
}

/// Leaves out the fields that do not apply.
pub(crate) fn present(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// A frame as every JSON output has it. What is not known is `null`.
pub fn frame(location: &Location) -> Value {
    let language = location.language();
    let mut frame = json!({
        "function": location.function,
        "file": location.file,
        "line": location.line,
        "column": location.column,
        "module": location.module.as_ref().filter(|_| language.is_none()),
        "address": format!("{:#x}", location.address),
        "build_id": location.build_id,
        "inlined": location.inlined,
    });
    if let Some(language) = language {
        frame["language"] = language.into();
    }
    frame
}

/// Writes a field of frames.
pub(crate) fn as_frames<S: Serializer>(stack: &impl AsRef<[Location]>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(stack.as_ref().iter().map(frame))
}

/// The same for one frame, or `null`.
pub(crate) fn as_frame<S: Serializer>(site: &Option<Location>, serializer: S) -> Result<S::Ok, S::Error> {
    site.as_ref().map(frame).serialize(serializer)
}
