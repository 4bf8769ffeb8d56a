//! Writes a copy of a trace with other findings. `cutrace hunt` keeps only those that it has confirmed.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension::{self, Extended, Extension};
use cutrace_format::finding::Finding;
use cutrace_format::record::{COUNT_OFFSET, Record};
use cutrace_format::ring::Counters;

use super::{Columns, Index, Packer, Trace, write_packed};

#[derive(Default)]
pub struct Changes<'a> {
    /// These may be findings that debug information makes of the trace's extents.
    pub kept: Vec<&'a Finding>,
    pub added: Option<(&'a Finding, &'a [Extension])>,
    /// Further extensions, which stand alone.
    pub notes: &'a [Extension],
}

pub fn write(trace: &Trace, Changes { kept, added, notes }: Changes, to: &Path) -> io::Result<()> {
    let is_kept = |record: &Extended| match &record.record {
        Some(Record::Finding(own)) => {
            kept.iter().any(|each| (each.micros, each.thread, each.address) == (own.micros, own.thread, own.address))
        }
        Some(Record::Extent(own)) => kept.iter().any(|each| (each.micros, each.thread) == (own.micros, own.thread)),
        _ => !matches!(record.extensions[..], [Extension::Allocated(_)]),
    };
    let bytes = trace.source.open()?;
    let index = Index::read(&bytes).map_err(io::Error::other)?;
    let (mut columns, mut packer) = (Columns::default(), Packer::default());
    let damaged = |_| io::Error::other("the run's trace is damaged");

    let (mut stored, mut findings) = (Vec::new(), u64::from(added.is_some()));
    for kind in [ChunkKind::Essentials, ChunkKind::Definitions] {
        let mut records = Vec::new();
        for chunk in index.chunks.iter().filter(|chunk| chunk.header.kind == kind) {
            columns.load(&bytes, chunk).map_err(damaged)?;
            for record in extension::records(kind, &columns.body).flatten().filter(is_kept) {
                findings += u64::from(matches!(record.record, Some(Record::Finding(_))));
                records.extend(framed(kind, &record));
            }
        }
        if kind == ChunkKind::Essentials {
            records.extend(added.map(|(new, more)| extension::extended(&Record::Finding(new.clone().into()), more)));
            records.extend(notes.iter().map(|note| extension::alone(kind, note)));
        }
        stored.extend(packer.pack_records(kind, 0, records.into_iter()));
    }
    let counters = Counters { findings, findings_unrecorded: 0, ..index.counters };
    let file = File::options().write(true).create_new(true).mode(0o600).open(to)?;
    write_packed(&mut BufWriter::new(file), index.header, index.architecture, counters, |output| {
        output.write_all(&stored)?;
        for chunk in index.chunks.iter().filter(|chunk| chunk.header.kind == ChunkKind::Events) {
            columns.load(&bytes, chunk).map_err(damaged)?;
            output.write_all(packer.pack(chunk.header, &columns.body, &columns.heads))?;
        }
        Ok(())
    })
}

fn framed(kind: ChunkKind, Extended { record, extensions, count, .. }: &Extended) -> Vec<Vec<u8>> {
    let mut all = match record {
        Some(record) => vec![extension::extended(record, extensions)],
        None => extensions.iter().map(|each| extension::alone(kind, each)).collect(),
    };
    if kind == ChunkKind::Essentials {
        all.iter_mut().for_each(|bytes| bytes[COUNT_OFFSET..][..8].copy_from_slice(&count.to_le_bytes()));
    }
    all
}
