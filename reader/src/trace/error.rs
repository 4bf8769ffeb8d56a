//! Why a trace cannot be opened, and what can be wrong with one that can.

use std::path::{Path, PathBuf};

use cutrace_format::header::HeaderError;

use crate::text::{counted, grouped, printable, size};

/// A file or folder that gave no trace.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {problem}", printable(&path.to_string_lossy()))]
pub struct Error {
    /// The file or folder.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: Problem,
}

impl Error {
    pub(crate) fn new(path: &Path, problem: impl Into<Problem>) -> Self {
        Self { path: path.into(), problem: problem.into() }
    }
}

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is not a cutrace trace; name a .cutrace file or the folder that `cutrace run` wrote")]
    NotATrace,
    #[error(transparent)]
    Header(HeaderError),
    #[error("it is empty: it has been cut off, or its process was killed as it started")]
    Unstarted,
    #[error("it holds no .cutrace file; record one with `cutrace run -o FOLDER -- PROGRAM`")]
    NoTraces,
    #[error("its records claim to unpack to {}, far more than a real trace of its size does", size(*.0))]
    Inflated(u64),
}

/// Something that is missing from a trace that opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {
    #[error("the header is damaged; the rest was found by searching the file")]
    Header,
    #[error("the file is cut off: {} of at least {} remain", grouped(*length), counted(*expected, "byte"))]
    Cut { length: u64, expected: u64 },
    #[error("{} between chunks could not be read", counted(*.0, "byte"))]
    Bytes(u64),
    #[error("{} of events could not be read", counted(*.0, "chunk"))]
    EventChunks(u64),
    #[error("{} of records could not be read in full, so findings or stacks may be missing", counted(*.0, "chunk"))]
    RecordChunks(u64),
    #[error("{} that the process recorded cannot be found", counted(*.0, "finding"))]
    Findings(u64),
    #[error("the description of the process is missing")]
    Process,
}

impl Damage {
    /// Events hold no finding that the records do not.
    pub(crate) fn may_hide_findings(self) -> bool {
        !matches!(self, Self::EventChunks(_))
    }
}
