//! The copies of findings that came over the socket. They stand in where a trace lacks them.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet, HashSet};

use cutrace_format::chunk::{CONTENT_BYTES, ChunkHeader, ChunkKind, Commit};
use cutrace_format::extension;
use cutrace_format::finding::Finding;
use cutrace_format::header::{Architecture, HEADER_BYTES, Header, STATES_OFFSET};
use cutrace_format::record::{COUNT_OFFSET, Record};
use cutrace_format::ring::Counters;
use cutrace_reader::trace::Trace;

/// Past this, a process's further findings are only counted.
const MOST_BYTES: usize = 64 << 20;

/// Tells one process's findings apart.
pub type Mark = (u64, u32, Option<u64>);

pub fn mark_of(finding: &Finding) -> Mark {
    (finding.micros, finding.thread, finding.address)
}

/// What one process image has sent.
pub struct Sender {
    header: Header,
    architecture: Architecture,
    /// How many findings it says it has had.
    claimed: u64,
    /// The framed records of the process, its modules and its Python lines, which come again with each finding.
    setting: BTreeSet<Vec<u8>>,
    findings: Vec<(Mark, Vec<u8>)>,
}

#[derive(Default)]
pub struct Copies {
    by_trace_id: BTreeMap<u64, Sender>,
    bytes: usize,
}

impl Copies {
    /// Returns who sent it, unless it is malformed.
    pub fn add(&mut self, message: &[u8]) -> Option<&Sender> {
        let (start, rest) = message.split_first_chunk::<HEADER_BYTES>()?;
        let (counters, records) = rest.split_first_chunk()?;
        let header = Header::parse(start).ok()?;
        let sender = self.by_trace_id.entry(header.trace_id).or_insert_with(|| Sender {
            header,
            architecture: Architecture::parse(start),
            claimed: 0,
            setting: BTreeSet::new(),
            findings: Vec::new(),
        });
        sender.header = header;
        sender.claimed = sender.claimed.max(Counters::parse(counters).findings);
        if self.bytes > MOST_BYTES && !sender.findings.is_empty() {
            return Some(sender);
        }
        for parsed in extension::records(ChunkKind::Essentials, records).flatten() {
            let Some(record) = parsed.record else {
                sender
                    .setting
                    .extend(parsed.extensions.iter().map(|each| extension::alone(ChunkKind::Essentials, each)));
                continue;
            };
            let mut framed = extension::extended(&record, &parsed.extensions);
            framed[COUNT_OFFSET..][..8].copy_from_slice(&parsed.count.to_le_bytes());
            match record {
                _ if framed.len() > CONTENT_BYTES => {}
                Record::Finding(finding) => {
                    self.bytes += framed.len();
                    sender.findings.push((mark_of(&finding), framed));
                }
                _ => drop(sender.setting.insert(framed)),
            }
        }
        Some(sender)
    }

    pub fn senders(&self) -> impl Iterator<Item = &Sender> {
        self.by_trace_id.values()
    }
}

impl Sender {
    pub fn trace_id(&self) -> u64 {
        self.header.trace_id
    }

    pub fn pid(&self) -> u32 {
        self.header.pid
    }

    pub fn has_trace(&self) -> bool {
        self.header.slots > 0
    }

    pub fn file_name(&self) -> String {
        format!("relayed.{}.{:016x}.{}", self.header.pid, self.trace_id(), cutrace_format::EXTENSION)
    }

    /// A packed trace of all its findings.
    pub fn whole(&self) -> Vec<u8> {
        let findings: Vec<_> = self.findings.iter().map(|(_, framed)| framed).collect();
        self.packed(self.trace_id(), &findings, self.claimed.saturating_sub(findings.len() as u64))
    }

    /// A packed trace of the findings that its own `trace` lacks, if there are any.
    pub fn beyond(&self, trace: &Trace) -> Option<Vec<u8>> {
        let known: HashSet<_> = trace.records().findings.iter().map(|recorded| mark_of(&recorded.finding)).collect();
        let lacking = self.findings.iter().filter(|(mark, _)| !known.contains(mark));
        let findings: Vec<_> = lacking.map(|(_, framed)| framed).collect();
        // With the same id it would be dropped as a repeat of that trace.
        (!findings.is_empty()).then(|| self.packed(!self.trace_id(), &findings, 0))
    }

    fn packed(&self, trace_id: u64, findings: &[&Vec<u8>], findings_unrecorded: u64) -> Vec<u8> {
        let mut chunks = Vec::new();
        for (sequence, record) in (0..).zip(self.setting.iter().chain(findings.iter().copied())) {
            let open = ChunkHeader::open(ChunkKind::Essentials, 0, sequence, 0);
            let header = ChunkHeader { sealed: true, commit: Commit::new(record.len(), 0, 0), ..open };
            chunks.extend(ChunkHeader { checksum: header.checksum_of(record, &[]), ..header }.to_bytes());
            chunks.extend(record);
        }
        let archive_limit = (STATES_OFFSET + chunks.len()) as u64;
        let header = Header { trace_id, pid: self.header.pid, archive_limit, ..Header::default() };
        let findings = findings_unrecorded.saturating_add(findings.len() as u64);
        let counters = Counters { findings, findings_unrecorded, ..Counters::default() };
        [&header.to_bytes_for(self.architecture)[..], &counters.to_bytes(), &chunks].concat()
    }
}
