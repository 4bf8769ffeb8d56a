//! An extension is encoded by its position and its fields', so each keeps its bytes. A new one is a new row.

use cutrace_format::extension::{Extension, LeakFigure, Shortage, SourceLine, Tally};
use cutrace_format::finding::Region;
use cutrace_format::inventory::Total;
use cutrace_format::record::Frame;
use cutrace_format::trial::{Allocated, Batch};

#[test]
fn extensions_keep_their_bytes() {
    let lines = || vec![SourceLine { language: "a".into(), function: vec![1], file: vec![2], line: 3, column: 4 }];
    let region = Region::Heap;
    let holders = vec![Total { region, stack: 8, blocks: 9, bytes: 10 }];
    let shortage =
        Shortage { region, device: 1, size: 2, stack: 3, micros: 4, number: 5, held: 6, cached: Some(7), holders };
    let allocated = Allocated { batch: Batch { site: 1, size: 2, stack: 3 }, stack: 4, region, is_zeroed: true };
    let rows: [(Extension, &[u8]); _] = [
        (Extension::Setting { flag: "a".into(), value: vec![2] }, &[0, 1, b'a', 1, 2]),
        (Extension::Kind("a".into()), &[1, 1, b'a']),
        (Extension::Region("a".into()), &[2, 1, b'a']),
        (Extension::Caveat("a".into()), &[3, 1, b'a']),
        (
            Extension::Source { frame: Frame { module: 5, address: 6 }, lines: lines() },
            &[4, 5, 6, 1, 1, b'a', 1, 1, 1, 2, 3, 4],
        ),
        (Extension::InKernel { lines: vec![], thread: Some([1, 2, 3]), block: None }, &[6, 0, 1, 1, 2, 3, 0]),
        (Extension::DeviceException("a".into()), &[7, 1, b'a']),
        (Extension::Twin { kernel: 1, accesses: 2, traced: 3, unchecked: 4 }, &[8, 1, 2, 3, 4]),
        (Extension::NoTwin { kernel: 2, lacks_ptx: true, reason: "a".into() }, &[9, 2, 1, 1, b'a']),
        (Extension::Count(Tally::CheckedGraphLaunches), &[10, 3]),
        (Extension::Count(Tally::GuardedBlocks), &[10, 6]),
        (Extension::PoolStack(1), &[11, 1]),
        (Extension::VendorsKernel(1), &[12, 1]),
        (Extension::Shortage(Box::new(shortage)), &[13, 0, 1, 2, 3, 4, 5, 6, 1, 7, 1, 0, 8, 9, 10]),
        (Extension::FoundByCheck, &[14]),
        (Extension::Lost { block: 1, figure: LeakFigure::IndirectBytes }, &[15, 1, 3]),
        (Extension::Thread { thread: 1, creator: 2, stack: 3, micros: 4 }, &[16, 1, 2, 3, 4]),
        (Extension::Allocated(allocated), &[17, 1, 2, 3, 4, 0, 1]),
        (
            Extension::Unset { member: None, effect: "a".into(), consequence: Some("b".into()) },
            &[18, 0, 1, b'a', 1, 1, b'b'],
        ),
        (Extension::Hunted, &[19]),
        (Extension::Instruction(vec![2]), &[20, 1, 2]),
    ];
    for (extension, bytes) in rows {
        assert_eq!(postcard::to_extend(&extension, Vec::new()).unwrap(), bytes, "{extension:?}");
    }
}
