//! Lines of source for a report.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::search::under;
use super::{Location, Search, Symbolizer};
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
        let read = || SourceFile::read(Path::new(recorded), &self.search).map(Arc::new);
        let file = self.source_files.lock().entry(recorded.clone()).or_insert_with(read).clone()?;
        if line as usize > file.lines.len() {
            return None;
        }
        let lines = file.lines[first_line as usize - 1..].iter().take(wanted).cloned().collect();
        let is_newer = file.changed.zip(location.built).is_some_and(|(changed, built)| changed > built);
        Some(Excerpt { first_line, lines, is_newer })
    }
}

pub(super) struct SourceFile {
    lines: Vec<String>,
    /// `None` for a copy: its time says nothing, and the user has vouched for it.
    changed: Option<i64>,
}

impl SourceFile {
    fn read(recorded: &Path, search: &Search) -> Option<Self> {
        let mut candidates = search.sources.iter().flat_map(|root| under(root, recorded)).chain([recorded.into()]);
        let (file, path) = candidates.find_map(|path| Some((open_regular(&path).ok()?, path)))?;
        let changed = Some(file.metadata().ok()?.mtime()).filter(|_| path == recorded);
        let mut bytes = Vec::new();
        file.take(MAX_SOURCE_BYTES).read_to_end(&mut bytes).ok()?;
        let tidy = |line: &str| line.trim_end().replace('\t', "    ").chars().take(MAX_LINE_LETTERS).collect();
        Some(Self { lines: lossy(&bytes).trim_start_matches('\u{feff}').lines().map(tidy).collect(), changed })
    }
}
