//! Gathers a trace's records.

use std::collections::{BTreeMap, HashMap};

use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension::{self, Extended, Extension, LeakFigure, SourceLine, Tally};
use cutrace_format::finding::{Detail, Finding, Kind};
use cutrace_format::record::{Caveat, Extent, Frame, Module, Process, Record};
use cutrace_format::{CallId, StackId};

use super::chunks::Columns;
use super::error::{Damage, Problem};
use super::index::Index;
use super::source::Bytes;
use super::stacks::Stacks;
use super::store::MAX_RECORD_RATIO;

/// How a process image ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// It called `exit` with this status.
    Exited(i32),
    /// It died of this signal.
    Killed(i32),
}

/// A finding as the library made it, before merging and symbols.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecordedFinding {
    /// The first occurrence.
    pub finding: Finding,
    /// How often it happened.
    pub count: u64,
}

/// Tells a trace's findings apart: their time, thread and address.
type FindingKey = (u64, u32, Option<u64>);

fn key_of(finding: &Finding) -> FindingKey {
    (finding.micros, finding.thread, finding.address)
}

/// Everything in a trace but its events.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Records {
    /// Who was traced.
    pub process: Process,
    /// `None` while it runs, after an exec, and after a signal that is no fault, such as SIGKILL.
    pub ending: Option<Ending>,
    /// By id.
    pub modules: BTreeMap<u16, Module>,
    /// In order of time.
    pub findings: Vec<RecordedFinding>,
    /// Accesses whose bounds only debug information knows.
    pub extents: Vec<Extent>,
    /// Limits on what was checked, each once.
    pub caveats: Vec<Caveat>,
    /// What the process's record was extended with, and the extensions that stand alone, but for sources and counts.
    pub extensions: Vec<Extension>,
    finding_extensions: HashMap<FindingKey, Vec<Extension>>,
    pub(super) sources: HashMap<Frame, Vec<SourceLine>>,
    /// By the start of a leak's object.
    later_figures: HashMap<(u64, LeakFigure), u64>,
    pub(crate) tallies: HashMap<Tally, u64>,
    pub(super) calls: HashMap<CallId, String>,
    pub(super) kernels: HashMap<u32, Vec<u8>>,
    pub(super) stacks: Stacks,
    pub(crate) symbols: BTreeMap<u32, Vec<u8>>,
}

impl Records {
    pub(crate) fn read(bytes: &Bytes, index: &mut Index) -> Result<Self, Problem> {
        let chunks = || index.chunks.iter().filter(|chunk| chunk.header.kind != ChunkKind::Events);
        let plain: u64 = chunks().map(|chunk| chunk.header.commit.body_bytes() as u64).sum();
        let stored: u64 = chunks().map(|chunk| chunk.header.stored_bytes() as u64).sum();
        if plain > (1 << 20) + MAX_RECORD_RATIO as u64 * stored.min(bytes.length()?) {
            return Err(Problem::Inflated(plain));
        }
        let (mut records, mut columns, mut damaged) = (Self::default(), Columns::default(), 0);
        for chunk in chunks() {
            let mut intact = columns.load(bytes, chunk).is_ok();
            for parsed in extension::records(chunk.header.kind, &columns.body) {
                match parsed {
                    Ok(extended) => records.add_extended(extended),
                    Err(_) => intact = false,
                }
            }
            // A running process may have put a newer inventory into the slot since it was indexed.
            let may_be_reused = chunk.in_slot && chunk.header.stream == cutrace_format::inventory::STREAM;
            damaged += u64::from(!intact && !may_be_reused);
        }
        records.update_leaks();
        records.findings.sort_by_key(|recorded| recorded.finding.micros);
        let mut seen = std::collections::HashSet::new();
        records.caveats.retain(|caveat| seen.insert(caveat.clone()));
        records.note_damage(index, damaged);
        Ok(records)
    }

    /// A running process may be searched for leaks again and again.
    fn update_leaks(&mut self) {
        for RecordedFinding { finding, count } in
            self.findings.iter_mut().filter(|each| each.finding.kind == Kind::Leak)
        {
            let Some(block) = finding.object.as_ref().map(|object| object.start) else { continue };
            let figures = [
                (false, LeakFigure::Blocks, LeakFigure::Bytes),
                (true, LeakFigure::IndirectBlocks, LeakFigure::IndirectBytes),
            ];
            for (indirect, blocks, bytes) in figures {
                let later = [blocks, bytes].map(|figure| self.later_figures.get(&(block, figure)).copied());
                if later == [None, None] {
                    continue;
                }
                let is_it =
                    |detail: &mut Detail| matches!(detail, Detail::Leaked { indirect: its, .. } if *its == indirect);
                let first = match finding.details.extract_if(.., is_it).last() {
                    Some(Detail::Leaked { blocks, bytes, .. }) => [blocks, bytes],
                    _ => [0, 0],
                };
                let (blocks, bytes) = (later[0].unwrap_or(first[0]), later[1].unwrap_or(first[1]));
                if !indirect {
                    (*count, finding.size) = (blocks.max(1), Some(bytes));
                    finding.details.insert(0, Detail::Leaked { blocks, bytes, indirect });
                } else if blocks > 0 {
                    finding.details.push(Detail::Leaked { blocks, bytes, indirect });
                }
            }
        }
    }

    fn note_damage(&mut self, index: &mut Index, damaged_chunks: u64) {
        if damaged_chunks > 0 {
            index.damage.push(Damage::RecordChunks(damaged_chunks));
        }
        let expected = index.counters.findings.saturating_sub(index.counters.findings_unrecorded);
        if expected > self.findings.len() as u64 {
            index.damage.push(Damage::Findings(expected - self.findings.len() as u64));
        }
        if self.process == Process::default() {
            self.process.pid = index.header.pid;
            // A process that was killed as it started has a header and nothing else.
            if !index.damage.is_empty() {
                index.damage.push(Damage::Process);
            }
        }
    }

    fn add_extended(&mut self, extended: Extended) {
        let Extended { record, extensions, count, .. } = extended;
        match &record {
            _ if extensions.is_empty() => {}
            Some(Record::Finding(finding)) => drop(self.finding_extensions.insert(key_of(finding), extensions)),
            _ => extensions.into_iter().for_each(|extension| self.add_extension(extension, count)),
        }
        if let Some(record) = record {
            self.add(record, count);
        }
    }

    fn add_extension(&mut self, extension: Extension, count: u64) {
        match extension {
            Extension::Source { frame, lines } => drop(self.sources.insert(frame, lines)),
            Extension::Count(tally) => drop(self.tallies.insert(tally, count)),
            Extension::Lost { block, figure } => drop(self.later_figures.insert((block, figure), count)),
            other => self.extensions.push(other),
        }
    }

    /// The limits on what was checked that [`Caveat`] has no variant for, as sentences.
    pub fn further_caveats(&self) -> impl Iterator<Item = &str> {
        self.extensions.iter().filter_map(|extension| match extension {
            Extension::Caveat(sentence) => Some(sentence.as_str()),
            _ => None,
        })
    }

    /// The stacks at which a pool has got the memory for tensors that have events of their own.
    pub(crate) fn pool_stacks(&self) -> impl Iterator<Item = StackId> {
        self.extensions.iter().filter_map(|extension| match extension {
            Extension::PoolStack(stack) => Some(*stack),
            _ => None,
        })
    }

    /// Every line that no ELF file describes.
    pub(crate) fn source_lines(&self) -> impl Iterator<Item = &SourceLine> {
        self.sources.values().flatten()
    }

    /// What the trace says of one of its findings beyond the fields of [`Finding`].
    pub fn extensions_of(&self, finding: &Finding) -> &[Extension] {
        self.finding_extensions.get(&key_of(finding)).map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, record: Record, count: u64) {
        match record {
            Record::Process(process) => self.process = *process,
            Record::Module(module) => drop(self.modules.insert(module.id, module)),
            Record::Finding(finding) => self.findings.push(RecordedFinding { finding: *finding, count: count.max(1) }),
            Record::Caveat(caveat) => self.caveats.push(caveat),
            // A crash in an exit handler comes after the call of `exit`.
            Record::Exited(status) => self.ending = self.ending.or(Some(Ending::Exited(status))),
            Record::Killed(signal) => self.ending = Some(Ending::Killed(signal)),
            Record::Call { id, name } => drop(self.calls.insert(id, name)),
            Record::Stacks { mut parent, chain } => {
                for (step, frame) in chain {
                    let id = parent.wrapping_add_signed(step);
                    self.stacks.define(id, parent, frame);
                    parent = id;
                }
            }
            Record::Extent(extent) => self.extents.push(extent),
            Record::Kernel { id, name } => drop(self.kernels.insert(id, name)),
            Record::Symbols { piece, bytes } => drop(self.symbols.insert(piece, bytes)),
        }
    }

    /// The innermost frame of every stack that this trace defines, with repeats.
    pub fn stack_frames(&self) -> impl Iterator<Item = Frame> + '_ {
        self.stacks.innermost_frames()
    }
}
