//! How each process ended, and whether that should worry the reader.

use crate::report::Process;
use crate::trace::Ending;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Succeeded,
    /// It exited with a status other than 0.
    Failed,
    /// It died of a signal that it could record.
    Killed,
    /// It called `exec`, and went on as the process with this index.
    Became(usize),
    /// Its trace just stops.
    Unknown,
}

impl Standing {
    /// The worrying ones, each with its name in the filter and what the header says of such processes.
    pub const TROUBLES: [(Self, &str, &str); 3] = [
        (Self::Killed, "died of a signal", "died of a signal"),
        (Self::Failed, "failed", "exited with an error"),
        (Self::Unknown, "killed or still running", "left no exit status: killed, or still running"),
    ];

    pub fn of_each(processes: &[Process]) -> Vec<Self> {
        let by_ending = |process: &Process| match process.ending {
            Some(Ending::Exited(0)) => Self::Succeeded,
            Some(Ending::Exited(_)) => Self::Failed,
            Some(Ending::Killed(_)) => Self::Killed,
            None => Self::Unknown,
        };
        let mut standings: Vec<_> = processes.iter().map(by_ending).collect();
        for (index, process) in processes.iter().enumerate() {
            if let Some(earlier) = process.started_by
                && processes[earlier].pid == process.pid
                && standings[earlier] == Self::Unknown
            {
                standings[earlier] = Self::Became(index);
            }
        }
        standings
    }

    /// Its place in [`TROUBLES`](Self::TROUBLES), which is also its group in the list of processes.
    pub fn trouble(self) -> Option<usize> {
        Self::TROUBLES.iter().position(|(trouble, ..)| *trouble == self)
    }
}
