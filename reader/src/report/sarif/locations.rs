//! Frames as SARIF's locations. Code scanning refuses a whole file for one location that names no file.

use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use crate::json::present;
use crate::symbols::Location;

/// The folder from which a repository's files are named.
#[derive(Clone, Copy)]
pub(super) struct Root<'a>(pub &'a Path);

fn encode(path: &Path) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    percent_encode(path.as_os_str().as_encoded_bytes(), RESERVED).to_string()
}

/// `build/../src/a.c` as `src/a.c`. The file need not be on this machine.
fn normalised(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(result.pop()),
            other => result.push(other),
        }
    }
    result
}

/// Python names code that is in no file `<string>`, `<frozen os>` and so on.
fn source_file(frame: &Location) -> Option<&String> {
    frame.file.as_ref().filter(|file| !(frame.is_python() && file.starts_with('<')))
}

impl Root<'_> {
    pub const ID: &'static str = "SRCROOT";

    pub fn uri(self) -> String {
        format!("file://{}/", encode(self.0).trim_end_matches('/'))
    }

    fn resolve(self, path: &Path) -> PathBuf {
        normalised(&self.0.join(path))
    }

    /// Whether a frame has a line in the repository, where an alert can be shown.
    pub fn holds(self, frame: &Location) -> bool {
        let is_inside = |file: &String| self.resolve(file.as_ref()).starts_with(self.0);
        // A virtual environment may lie inside it too.
        let is_foreign = frame.is_library() || frame.is_installed() || frame.is_pythons_library();
        !is_foreign && frame.line.is_some() && source_file(frame).is_some_and(is_inside)
    }

    /// A file as a whole, which code scanning wants as its first line.
    pub fn whole_file(self, path: &Path) -> Value {
        let path = self.resolve(path);
        let artifact = match path.strip_prefix(self.0) {
            Ok(relative) => json!({"uri": encode(relative), "uriBaseId": Self::ID}),
            Err(_) => json!({"uri": format!("file://{}", encode(&path))}),
        };
        json!({"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": 1, "endLine": 1}}})
    }

    /// A frame's line, or else its binary. Generated code has neither.
    pub fn location(self, frame: &Location) -> Option<Value> {
        let source = source_file(frame).zip(frame.line);
        let file = source.map(|(file, _)| file).or(frame.module.as_ref().filter(|_| frame.language().is_none()))?;
        let mut location = self.whole_file(file.as_ref());
        let physical = &mut location["physicalLocation"];
        match source {
            Some((_, line)) => {
                physical["region"] = present(json!({"startLine": line, "startColumn": frame.column, "endLine": line}));
            }
            None => physical["address"] = json!({"relativeAddress": frame.address}),
        }
        location["logicalLocations"] = json!([{"fullyQualifiedName": frame.label(), "kind": "function"}]);
        Some(location)
    }
}
