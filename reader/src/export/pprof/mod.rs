//! A heap profile for pprof.

mod messages;

use std::io::{self, Write};

use cutrace_format::record::Frame;
use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use prost::Message;

use crate::stats::{Profile, Usage};
use crate::symbols::Symbolizer;
use crate::text::{hex, lossy};
use crate::trace::Trace;
use messages::{Function, Label, Line, Location, Mapping, Sample, ValueType};

type Column = (&'static str, &'static str, fn(&Usage) -> u64);

/// The first four are those of Go's heap profiles, for which pprof has flags.
const COLUMNS: [Column; 6] = [
    ("alloc_objects", "count", |usage| usage.allocations),
    ("alloc_space", "bytes", |usage| usage.allocated_bytes),
    ("inuse_objects", "count", |usage| usage.live_blocks),
    ("inuse_space", "bytes", |usage| usage.live_bytes),
    ("temporary_objects", "count", |usage| usage.temporary),
    ("peak_space", "bytes", |usage| usage.peak_bytes),
];

#[derive(Default)]
struct Builder {
    profile: messages::Profile,
    strings: HashMap<String, i64>,
    functions: HashMap<(i64, i64), u64>,
    mappings: HashMap<(i64, i64), u64>,
}

/// Writes a gzipped profile with a sample for each allocation stack, labelled with its `region` and `pid`.
pub fn write_pprof(out: &mut dyn Write, profiles: &[Profile], symbols: &Symbolizer) -> io::Result<()> {
    let mut builder = Builder::default();
    builder.string("");
    for (name, unit, _) in COLUMNS {
        let column = ValueType { r#type: builder.string(name), unit: builder.string(unit) };
        builder.profile.sample_type.push(column);
    }
    builder.profile.default_sample_type = builder.string("peak_space");
    let started = profiles.iter().map(|profile| profile.trace.process().started).min().unwrap_or(0);
    builder.profile.time_nanos = started.saturating_mul(1000).try_into().unwrap_or(0);
    profiles.iter().for_each(|profile| builder.add(profile, symbols));
    let mut zipped = GzEncoder::new(out, Compression::fast());
    zipped.write_all(&builder.profile.encode_to_vec())?;
    zipped.try_finish()
}

impl Builder {
    fn string(&mut self, text: &str) -> i64 {
        *self.strings.entry(text.into()).or_insert_with(|| {
            self.profile.string_table.push(text.into());
            self.profile.string_table.len() as i64 - 1
        })
    }

    fn add(&mut self, profile: &Profile, symbols: &Symbolizer) {
        let (trace, pid) = (profile.trace, profile.trace.process().pid);
        if let Some(reason) = profile.gaps.reason() {
            let comment = self.string(&format!("The figures of process {pid} are incomplete: {reason}"));
            self.profile.comment.push(comment);
        }
        let mut locations = HashMap::default();
        for memory in &profile.memory {
            let labels = [("region", memory.region.name()), ("pid", &pid.to_string())];
            let labels = labels.map(|(key, value)| Label { key: self.string(key), str: self.string(value) });
            for (stack, usage) in &memory.stacks {
                let locate = |frame| *locations.entry(frame).or_insert_with(|| self.location(trace, symbols, frame));
                let location_id = trace.frames(*stack).map(locate).collect();
                let value = COLUMNS.iter().map(|(_, _, read)| read(usage).try_into().unwrap_or(i64::MAX)).collect();
                self.profile.sample.push(Sample { location_id, value, label: labels.to_vec() });
            }
        }
    }

    fn location(&mut self, trace: &Trace, symbols: &Symbolizer, frame: Frame) -> u64 {
        let mapping_id = trace.module(frame.module).map_or(0, |module| {
            let (filename, build_id) = (self.string(&lossy(&module.path)), self.string(&hex(&module.build_id)));
            let id = self.profile.mapping.len() as u64 + 1;
            *self.mappings.entry((filename, build_id)).or_insert_with(|| {
                self.profile.mapping.push(Mapping { id, filename, build_id, has_functions: true });
                id
            })
        });
        let mut line = Vec::new();
        for location in symbols.frame(trace, frame).iter() {
            let (name, filename) =
                (self.string(&location.label()), self.string(location.file.as_deref().unwrap_or("")));
            let id = self.profile.function.len() as u64 + 1;
            let function_id = *self.functions.entry((name, filename)).or_insert_with(|| {
                self.profile.function.push(Function { id, name, filename });
                id
            });
            line.push(Line { function_id, line: location.line.unwrap_or(0).into() });
        }
        let id = self.profile.location.len() as u64 + 1;
        self.profile.location.push(Location { id, mapping_id, address: frame.address, line });
        id
    }
}
