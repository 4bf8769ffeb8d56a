//! The traced processes, and which started which.

use std::collections::HashMap;
use std::path::PathBuf;

use cutrace_format::finding::signal_name;
use cutrace_format::record::Caveat;

use super::coverage::Coverage;
use super::guards::Guards;
use super::pytorch;
use crate::holders::Shortage;
use crate::names::command;
use crate::text::{counted, file_name, lossy};
use crate::trace::{Damage, Ending, Trace};

/// One process image: an exec starts another with the same pid.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Process {
    pub pid: u32,
    /// The parent's pid.
    pub parent: u32,
    /// The index in the report of the image that started or became this one, if it was traced.
    pub started_by: Option<usize>,
    pub command: Vec<String>,
    pub host: String,
    /// The rank that torchrun, mpirun or Slurm gave it.
    pub rank: Option<u32>,
    /// Its file.
    pub trace: PathBuf,
    pub ending: Option<Ending>,
    pub events: u64,
    pub events_lost: u64,
    /// How many of the report's findings it had.
    pub findings: u64,
    /// Findings that its trace only counts.
    pub findings_unrecorded: u64,
    /// Limits on what was checked, as sentences.
    pub caveats: Vec<String>,
    /// What is wrong with its file.
    pub damage: Vec<Damage>,
    /// The last request for CUDA's memory that failed, if any did.
    pub out_of_memory: Option<Shortage>,
    pub(super) coverage: Coverage,
    pub(super) guards: Guards,
}

impl Process {
    /// The program's name without its folder.
    pub fn name(&self) -> &str {
        self.command.first().map_or("?", |program| file_name(program))
    }

    /// Says that findings are missing from its trace, if some are.
    pub(super) fn unrecorded(&self) -> Option<String> {
        let (verb, lost) = match self.findings_unrecorded {
            0 => return None,
            1 => ("is", "1 finding".into()),
            count => ("are", counted(count, "finding")),
        };
        let why = "a trace holds 4,096, and fewer if it runs out of room";
        Some(format!("{} had {lost} that {verb} counted but not described: {why}", self.name()))
    }

    /// `exited with 1` or `died of SIGSEGV`, where that is known.
    pub fn fate(&self) -> Option<String> {
        Some(match self.ending? {
            Ending::Exited(status) => format!("exited with {status}"),
            Ending::Killed(number) => format!("died of {}", signal(number)),
        })
    }
}

pub(super) fn signal(number: i32) -> String {
    /// Those that end a process and are no crash.
    const TERMINATING: [(i32, &str); 11] = [
        (libc::SIGHUP, "SIGHUP"),
        (libc::SIGINT, "SIGINT"),
        (libc::SIGQUIT, "SIGQUIT"),
        (libc::SIGKILL, "SIGKILL"),
        (libc::SIGUSR1, "SIGUSR1"),
        (libc::SIGUSR2, "SIGUSR2"),
        (libc::SIGPIPE, "SIGPIPE"),
        (libc::SIGALRM, "SIGALRM"),
        (libc::SIGTERM, "SIGTERM"),
        (libc::SIGXCPU, "SIGXCPU"),
        (libc::SIGXFSZ, "SIGXFSZ"),
    ];
    let terminating = TERMINATING.iter().find(|(known, _)| *known == number).map(|(_, name)| *name);
    signal_name(number).or(terminating).map_or_else(|| format!("signal {number}"), Into::into)
}

pub(super) fn list(traces: &[Trace]) -> Vec<Process> {
    let (mut by_id, mut by_pid) = (HashMap::new(), HashMap::new());
    let describe = |(index, trace): (usize, &Trace)| {
        let process = trace.process();
        let latest = |pid| by_pid.get(&(process.host.clone(), pid)).copied();
        // An earlier image with this pid that was seen to end is a stranger whose pid has been reused.
        let before_exec = latest(process.pid).filter(|earlier: &usize| traces[*earlier].records().ending.is_none());
        let started_by = match process.fork {
            Some(fork) => by_id.get(&fork.parent_trace).copied(),
            None => before_exec,
        };
        let started_by = started_by.or_else(|| latest(process.parent));
        by_id.insert(trace.id(), index);
        by_pid.insert((process.host.clone(), process.pid), index);
        Process {
            pid: process.pid,
            parent: process.parent,
            started_by,
            command: command(trace),
            host: lossy(&process.host),
            rank: process.rank,
            trace: trace.path().into(),
            ending: trace.records().ending,
            events: trace.events(),
            events_lost: trace.events_lost(),
            findings: 0,
            findings_unrecorded: trace.counters().findings_unrecorded,
            caveats: caveats(trace),
            out_of_memory: None,
            coverage: Coverage::of(trace),
            guards: Guards::of(trace),
            damage: trace.damage().to_vec(),
        }
    };
    traces.iter().enumerate().map(describe).collect()
}

/// The indices of `processes` with their depths, each followed by those that it started.
pub fn tree(processes: &[Process]) -> Vec<(usize, usize)> {
    let mut children = vec![Vec::new(); processes.len()];
    let mut pending = Vec::new();
    for (index, process) in processes.iter().enumerate().rev() {
        match process.started_by.filter(|parent| *parent < index) {
            Some(parent) => children[parent].push(index),
            None => pending.push((index, 0)),
        }
    }
    let mut order = Vec::new();
    while let Some((index, depth)) = pending.pop() {
        order.push((index, depth));
        pending.extend(children[index].iter().map(|child| (*child, depth + 1)));
    }
    order
}

fn caveats(trace: &Trace) -> Vec<String> {
    let records = trace.records();
    // The library notes the pool before the pool announces its first tensor.
    let has_tensors = records.pool_stacks().next().is_some();
    let is_outdated =
        |caveat: &Caveat| has_tensors && matches!(caveat, Caveat::PooledTensors(name) if name == "PyTorch");
    let known = records.caveats.iter().filter(|caveat| !is_outdated(caveat)).map(sentence);
    known.chain(records.further_caveats().map(String::from)).chain(pytorch::unpool_caveat(trace)).collect()
}

fn sentence(caveat: &Caveat) -> String {
    match caveat {
        Caveat::OwnMalloc(module) => format!("{} brings its own malloc, so heap checks were off", lossy(module)),
        Caveat::OwnOperatorNew(module) => {
            format!("{} brings its own operator new, so new and delete were not matched", lossy(module))
        }
        Caveat::GuardLimit(blocks) => format!(
            "only {} could be guarded at once, and the rest had canaries; --guard-from TRACE needs fewer",
            counted(*blocks, "block")
        ),
        Caveat::OutOfSpace => "the disk or a file-size limit left less room than --max-size; a process that found no room at all is missing here, and printed its own findings".into(),
        Caveat::TooManyStacks => "the program had millions of different stacks, so later ones keep only their innermost frames".into(),
        Caveat::TooManyExtents => {
            "too many call sites used stack buffers, so later ones were checked against their frame only".into()
        }
        Caveat::Leaks(reason) => format!("the leak search is incomplete: {reason}"),
        Caveat::PooledTensors(framework) => format!(
            "{framework} carves its tensors out of a pool and did not announce them, which hides an overrun of one tensor; --unpool gives each its own bounds"
        ),
        Caveat::Cuda(sentence) => sentence.clone(),
    }
}

/// `0-3, 7` for sorted numbers.
pub(super) fn ranges(numbers: &[u32]) -> String {
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(u32::to_string).collect(),
    };
    numbers.chunk_by(|one, next| one.checked_add(1) == Some(*next)).map(run).collect::<Vec<_>>().join(", ")
}
