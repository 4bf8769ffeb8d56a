//! Makes traces by hand, for tests.

use std::collections::{BTreeMap, HashMap};
use std::io::{Cursor, Write};

use cutrace_format::chunk::{CONTENT_BYTES, ChunkHeader, ChunkKind, Content};
use cutrace_format::codec::{Encoder, MAX_ENTRY_BYTES};
use cutrace_format::event::{HostEvent, Note, Site, Tick};
use cutrace_format::extension::{self, Extension};
use cutrace_format::finding::Finding;
use cutrace_format::header::{Architecture, Header};
use cutrace_format::record::{COUNT_OFFSET, Frame, Process, Record};
use cutrace_format::ring::Counters;
use cutrace_format::{CallId, StackId};

use super::Trace;
use super::store::{Packer, write_packed};

/// Writes a packed trace with whatever content a test needs.
pub struct TraceBuilder {
    header: Header,
    counters: Counters,
    records: Vec<(Record, u64)>,
    /// Essentials that were framed with their extensions.
    extended: Vec<Vec<u8>>,
    calls: HashMap<String, CallId>,
    stacks: HashMap<(StackId, Frame), StackId>,
    site_keys: HashMap<Site, u64>,
    streams: BTreeMap<u32, Writer>,
    packer: Packer,
    stored_events: Vec<u8>,
}

struct Writer {
    header: ChunkHeader,
    encoder: Box<Encoder>,
    content: Box<Content>,
    tick: Tick,
}

impl TraceBuilder {
    /// Starts the trace `id` of `process`.
    pub fn new(id: u64, process: Process) -> Self {
        Self {
            header: Header { trace_id: id, pid: process.pid, ..Header::default() },
            counters: Counters::default(),
            records: vec![(Record::Process(process.into()), 1)],
            extended: Vec::new(),
            calls: HashMap::new(),
            stacks: HashMap::new(),
            site_keys: HashMap::new(),
            streams: BTreeMap::new(),
            packer: Packer::default(),
            stored_events: Vec::new(),
        }
    }

    /// Adds any record, such as a module or a caveat.
    pub fn record(&mut self, record: Record) {
        self.records.push((record, 1));
    }

    /// Adds a finding that happened `count` times.
    pub fn finding(&mut self, finding: Finding, count: u64) {
        self.counters.findings += 1;
        self.records.push((Record::Finding(finding.into()), count));
    }

    /// Adds a finding, once, with what only version 2 can say of it.
    pub fn extended_finding(&mut self, finding: Finding, extensions: &[Extension]) {
        self.counters.findings += 1;
        self.extended.push(extension::extended(&Record::Finding(finding.into()), extensions));
    }

    /// Adds an extension that stands alone.
    pub fn extension(&mut self, extension: &Extension) {
        self.extended.push(extension::alone(ChunkKind::Essentials, extension));
    }

    /// The id of a hooked function, which is defined when first asked for.
    pub fn call(&mut self, name: &str) -> CallId {
        let id = self.calls.len() as CallId + 1;
        *self.calls.entry(name.into()).or_insert_with(|| {
            self.records.push((Record::Call { id, name: name.into() }, 1));
            id
        })
    }

    /// The id of a stack, innermost frame first, which is defined when first asked for.
    pub fn stack(&mut self, frames: &[Frame]) -> StackId {
        frames.iter().rev().fold(0, |parent, frame| {
            let id = self.stacks.len() as StackId + 1;
            *self.stacks.entry((parent, *frame)).or_insert_with(|| {
                self.records.push((Record::Stacks { parent, chain: vec![((id - parent) as i32, *frame)] }, 1));
                id
            })
        })
    }

    /// Appends an event to a stream.
    pub fn event(&mut self, stream: u32, event: HostEvent) {
        let new_key = self.site_keys.len() as u64 + 1;
        let key = *self.site_keys.entry(event.site).or_insert(new_key);
        let Writer { encoder, content, .. } = self.writer(stream);
        let slot = encoder.find(key).unwrap_or_else(|| encoder.define(content, key, event.site));
        encoder.event(content, slot, event.site.operation, [event.first, event.second, event.size]);
    }

    /// Appends a tick, a CUDA event or another note to a stream.
    pub fn note(&mut self, stream: u32, note: Note) {
        if let Note::Tick(tick) = note {
            self.stream(stream).tick = tick;
            if self.stream(stream).encoder.commit().entries() == 0 {
                self.writer(stream);
                return;
            }
        }
        let Writer { encoder, content, .. } = self.writer(stream);
        encoder.note(content, &note);
    }

    /// Leaves a gap of `events` in a stream. As in a real trace, only a later event makes it known.
    pub fn lose(&mut self, stream: u32, events: u64) {
        self.seal(stream);
        let header = &mut self.stream(stream).header;
        header.sequence += 1;
        header.first_event += events;
    }

    fn stream(&mut self, stream: u32) -> &mut Writer {
        self.streams.entry(stream).or_insert_with(|| Writer {
            header: ChunkHeader::open(ChunkKind::Events, stream, 0, 0),
            encoder: Box::default(),
            content: Box::new([0; CONTENT_BYTES]),
            tick: Tick { thread: self.header.pid, ..Tick::default() },
        })
    }

    /// The stream, with room for an entry and a tick at the start of its chunk.
    fn writer(&mut self, stream: u32) -> &mut Writer {
        if self.stream(stream).encoder.commit().used_bytes() + MAX_ENTRY_BYTES > CONTENT_BYTES {
            self.seal(stream);
        }
        let writer = self.stream(stream);
        if writer.encoder.commit().entries() == 0 {
            writer.encoder.note(&mut writer.content, &Note::Tick(writer.tick));
        }
        writer
    }

    fn seal(&mut self, stream: u32) {
        let Some(writer) = self.streams.get_mut(&stream).filter(|writer| writer.encoder.commit().entries() > 0) else {
            return;
        };
        let header = ChunkHeader { commit: writer.encoder.commit(), ..writer.header };
        let (body, heads) = header.columns(&writer.content);
        self.stored_events.extend_from_slice(self.packer.pack(header, body, heads));
        writer.header.sequence += 1;
        writer.header.first_event += header.commit.events() as u64;
        writer.encoder.reset();
    }

    /// The trace as a file's content.
    pub fn into_bytes(mut self) -> Vec<u8> {
        self.streams.keys().copied().collect::<Vec<_>>().into_iter().for_each(|stream| self.seal(stream));
        let [essentials, definitions] = [ChunkKind::Essentials, ChunkKind::Definitions].map(|kind| {
            let framed =
                self.records.iter().filter(|(record, _)| record.chunk_kind() == kind).map(|(record, count)| {
                    let mut bytes = record.to_bytes();
                    if kind == ChunkKind::Essentials {
                        bytes[COUNT_OFFSET..][..8].copy_from_slice(&count.to_le_bytes());
                    }
                    bytes
                });
            let extended = self.extended.iter().filter(|_| kind == ChunkKind::Essentials).cloned();
            self.packer.pack_records(kind, 0, framed.chain(extended))
        });
        let chunks = [essentials, definitions, self.stored_events].concat();
        let mut file = Cursor::new(Vec::new());
        write_packed(&mut file, self.header, Architecture::X86_64, self.counters, |file| file.write_all(&chunks))
            .expect("writing to memory cannot fail");
        file.into_inner()
    }

    /// The trace, opened.
    pub fn build(self) -> Trace {
        Trace::from_bytes(self.into_bytes()).expect("a built trace is valid")
    }
}
