//! Whatever is encoded comes back, and no bytes make the decoder panic.

use cutrace_format::chunk::{CONTENT_BYTES, ChunkHeader, ChunkKind};
use cutrace_format::codec::{Decoder, Encoder, MAX_ENTRY_BYTES};
use cutrace_format::event::{CudaAction, CudaEvent, Entry, HostEvent, Note, Operation, Side, Site, Tick};
use cutrace_format::finding::Region;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const OPERATIONS: [Operation; 8] = [
    Operation::Allocate,
    Operation::Free,
    Operation::Reallocate,
    Operation::Read,
    Operation::Write,
    Operation::Copy,
    Operation::Move,
    Operation::Compare,
];

/// Values that meet each prediction and each width, and the extremes.
fn value() -> impl Strategy<Value = u64> {
    prop_oneof![
        0..4u64,
        0..600u64,
        (0..40u64).prop_map(|step| 0x7f00_0000_0000 + 16 * step),
        0..1u64 << 26,
        any::<u64>(),
        Just(u64::MAX)
    ]
}

fn entry() -> impl Strategy<Value = Entry> {
    // More sites than the table has slots, and a few busy ones.
    let host =
        (prop_oneof![0..8u32, 0..2000u32], value(), value(), value()).prop_map(|(stack, first, second, size)| {
            let operation = OPERATIONS[stack as usize % 8];
            let has_second =
                matches!(operation, Operation::Reallocate | Operation::Copy | Operation::Move | Operation::Compare);
            let site = Site { operation, continues: stack % 3 == 0, call: stack as u16, stack: stack << (stack % 22) };
            Entry::Host(HostEvent { site, first, second: if has_second { second } else { 0 }, size })
        });
    let tick =
        (value(), value(), any::<u32>()).prop_map(|(epoch, micros, thread)| Note::Tick(Tick { epoch, micros, thread }));
    let cuda = value().prop_map(|value| {
        let side = Some(Side { address: value, extent: value, region: Some(Region::Device) });
        let action = CudaAction::Copy { to: side, from: side, bytes: value };
        Note::Cuda(CudaEvent {
            call: u16::MAX,
            stack: u32::MAX,
            device: u16::MAX,
            stream: value,
            status: u32::MAX,
            action,
        })
    });
    prop_oneof![20 => host, 1 => tick.prop_map(Entry::Note), 1 => cuda.prop_map(Entry::Note)]
}

fn decode(body: &[u8], heads: &[u8]) -> Vec<Entry> {
    let mut decoder = Decoder::default();
    std::iter::from_fn(|| decoder.next(body, heads).ok().flatten()).collect()
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_entry_round_trips(entries in prop::collection::vec(entry(), 0..5000)) {
        let (mut encoder, mut content, mut written) = (Encoder::default(), [0; CONTENT_BYTES], Vec::new());
        for entry in entries {
            if encoder.commit().used_bytes() + MAX_ENTRY_BYTES > CONTENT_BYTES {
                break;
            }
            match entry {
                Entry::Note(note) => encoder.note(&mut content, &note),
                Entry::Host(HostEvent { site, first, second, size }) => {
                    let key = u64::from(site.call) + 1;
                    let slot = encoder.find(key).unwrap_or_else(|| encoder.define(&mut content, key, site));
                    encoder.event(&mut content, slot, site.operation, [first, second, size]);
                }
            }
            written.push(entry);
        }
        let header = ChunkHeader { commit: encoder.commit(), ..ChunkHeader::open(ChunkKind::Events, 0, 0, 0) };
        let (body, heads) = header.columns(&content);
        let events = written.iter().filter(|entry| !matches!(entry, Entry::Note(Note::Tick(_)))).count();
        prop_assert_eq!(header.commit.events(), events);
        prop_assert_eq!(decode(body, heads), written);
    }

    #[test]
    fn noise_yields_no_more_entries_than_heads(body in any::<Vec<u8>>(), heads in prop::collection::vec(prop_oneof![Just(0xffu8), any::<u8>()], 0..99)) {
        prop_assert!(decode(&body, &heads).len() <= heads.len() / 2);
    }
}

#[test]
fn an_extension_among_events_is_skipped() {
    let tick = Note::Tick(Tick { epoch: 1, micros: 2, thread: 3 });
    // The mark of an extension, its length, and a variant of a later release with two fields.
    let body = postcard::to_extend(&tick, vec![0x7f, 3, 99, 1, 2]).unwrap();
    assert_eq!(decode(&body, &[0xff; 4]), [Entry::Note(tick)]);
}
