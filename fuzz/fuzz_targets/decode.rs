//! Opens arbitrary bytes as a trace, replays all its events and reports on it.
//!
//! ```text
//! cargo run -- run -o fuzz/corpus/decode -- sh -c 'ls | wc'
//! CUTRACE_PREBUILT_LIBRARY=/dev/null cargo fuzz run --sanitizer none decode -- -max_total_time=600 -max_len=16384
//! ```

#![no_main]

use cutrace_format::chunk::{CHUNK_HEADER_BYTES, ChunkHeader, ChunkKind};
use cutrace_format::header::{HEADER_BYTES, STATES_OFFSET};
use cutrace_reader::replay::Replay;
use cutrace_reader::report::{Report, json, text};
use cutrace_reader::symbols::Symbolizer;
use cutrace_reader::trace::Trace;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read(bytes.to_vec());
    let mut mended = bytes.to_vec();
    mend_checksums(&mut mended);
    read(mended);
});

fn read(bytes: Vec<u8>) {
    let Ok(mut trace) = Trace::from_bytes(bytes) else { return };
    trace.streams().iter().for_each(|stream| _ = trace.cursor(stream).count());
    trace.verify();
    let traces = [trace];
    Replay::new(&traces).profile();
    Replay::new(&traces).verify();
    let symbolizer = Symbolizer::new(Default::default(), &traces);
    let report = Report::new(&traces, &symbolizer);
    json::write(&report, &mut Vec::new()).unwrap();
    text::Printer { out: &mut Vec::new(), symbolizer: &symbolizer, colour: false }.report(&report).unwrap();
}

/// Without this, checksums would stop nearly every mutation before it reaches a decoder.
fn mend_checksums(bytes: &mut [u8]) -> Option<()> {
    let (header, mut rest) = bytes.split_at_mut_checked(STATES_OFFSET)?;
    let checksum = crc32fast::hash(&header[..HEADER_BYTES - 4]);
    header[HEADER_BYTES - 4..HEADER_BYTES].copy_from_slice(&checksum.to_le_bytes());
    loop {
        let mut header = ChunkHeader::parse(rest)?;
        let chunk = rest.split_off_mut(..header.stored_bytes())?;
        if header.compressed.is_none() {
            let (body, heads) = chunk[CHUNK_HEADER_BYTES..].split_at_mut(header.commit.body_bytes());
            if header.kind != ChunkKind::Events {
                mend_records(body, if header.kind == ChunkKind::Essentials { 16 } else { 8 });
            }
            header.checksum = header.checksum_of(body, &heads[..header.commit.head_bytes()]);
            chunk[..CHUNK_HEADER_BYTES].copy_from_slice(&header.to_bytes());
        }
    }
}

fn mend_records(mut body: &mut [u8], framing: usize) -> Option<()> {
    loop {
        let length = u32::from_le_bytes(*body.first_chunk()?) as usize;
        let record = body.split_off_mut(..(framing + length).next_multiple_of(8))?;
        let checksum = crc32fast::hash(&record[framing..][..length]);
        record[4..8].copy_from_slice(&checksum.to_le_bytes());
    }
}
