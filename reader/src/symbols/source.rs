//! Lines of source for a report.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::search::under;
use super::{Location, Symbolizer};
use crate::text::lossy;
use crate::trace::open_regular;

const MAX_SOURCE_BYTES: u64 = 64 << 20;
const MAX_LINE_LETTERS: usize = 200;

/// Some lines of a source file, with tabs as spaces. Other control characters are still in them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excerpt {
    /// The number of `lines[0]`.
    pub first_line: u32,
    /// Cut off where they are very long.
    pub lines: Vec<String>,
    /// Whether the file is newer than the binary, so that its lines may have moved.
    pub is_newer: bool,
}

impl Symbolizer {
    /// A location's line with up to `context` lines on each side, if its file can be found.
    pub fn source(&self, location: &Location, context: u32) -> Option<Excerpt> {
        let (recorded, line) = (location.file.as_ref()?, location.line.filter(|line| *line > 0)?);
        let first_line = line.saturating_sub(context).max(1);
        let wanted = (line.saturating_add(context) - first_line) as usize + 1;
        if let Some(stored) = self.stored_source.get(&(recorded.clone(), line)) {
            let skipped = first_line.saturating_sub(stored.first_line);
            let lines = stored.lines.iter().skip(skipped as usize).take(wanted).cloned().collect();
            return Some(Excerpt { first_line: stored.first_line + skipped, lines, is_newer: stored.is_newer });
        }
        let recorded = Path::new(recorded);
        let elsewhere = self.search.sources.iter().flat_map(|root| under(root, recorded));
        let (path, file) =
            elsewhere.chain([recorded.into()]).find_map(|path| Some((path.clone(), open_regular(&path).ok()?)))?;
        // A copy's time says nothing, and the user has vouched for it.
        let changed = file.metadata().ok()?.mtime();
        let is_newer = path == recorded && location.built.is_some_and(|built| changed > built);
        let mut bytes = Vec::new();
        file.take(MAX_SOURCE_BYTES).read_to_end(&mut bytes).ok()?;
        let text = lossy(&bytes);
        let tidy = |line: &str| line.trim_end().replace('\t', "    ").chars().take(MAX_LINE_LETTERS).collect();
        let all = text.trim_start_matches('\u{feff}').lines();
        let lines: Vec<String> = all.skip(first_line as usize - 1).take(wanted).map(tidy).collect();
        (lines.len() > line.checked_sub(first_line)? as usize).then_some(Excerpt { first_line, lines, is_newer })
    }
}
