//! The protobuf exports are read back field by field, without the messages that wrote them.

use std::io::Read;

use cutrace_format::event::CudaAction;
use cutrace_format::finding::{Finding, Kind, Region};
use cutrace_format::record::{Process, Record};
use prost::encoding::decode_varint;

use super::*;
use crate::replay::Replay;
use crate::replay::script::{HEAP, Script};
use crate::stats::Measure;
use crate::symbols::Symbolizer;
use crate::trace::Trace;

fn sample() -> [Trace; 1] {
    let mut script = Script::of(Process { pid: 41, command: vec![b"/bin/a;b\n".into()], ..Process::default() });
    script.from(0x10).malloc(HEAP, 100).from(0x20).malloc(HEAP + 128, 7).on(0, 1, 5).free(HEAP);
    script.cuda("cuMemAlloc", 0, CudaAction::Allocate { address: 1 << 40, size: 900, region: Region::Device });
    script.cuda("cuLaunchKernel", 0, CudaAction::Launch { kernel: 1, grid: [1; 3], block: [1; 3] });
    script.builder.record(Record::Kernel { id: 1, name: b"_Z4stepPf".into() });
    script.builder.finding(Finding { kind: Kind::DoubleFree, micros: 9, ..Finding::default() }, 1);
    [script.build()]
}

/// The bytes of every field at a path of field numbers. The exports have only varints and lengths.
fn fields<'a>(mut message: &'a [u8], path: &[u64]) -> Vec<&'a [u8]> {
    let Some((number, rest)) = path.split_first() else { return vec![message] };
    let mut found = Vec::new();
    while !message.is_empty() {
        let (key, start) = (decode_varint(&mut message).unwrap(), message);
        let value = decode_varint(&mut message).unwrap() as usize;
        let field =
            if key & 7 == 2 { message.split_off(..value).unwrap() } else { &start[..start.len() - message.len()] };
        if key >> 3 == *number {
            found.extend(fields(field, rest));
        }
    }
    found
}

fn numbers(message: &[u8], path: &[u64]) -> Vec<u64> {
    let unpack = |mut packed: &[u8]| Vec::from_iter(std::iter::from_fn(|| decode_varint(&mut packed).ok()));
    fields(message, path).into_iter().flat_map(unpack).collect()
}

fn texts<'a>(message: &'a [u8], path: &[u64]) -> Vec<&'a str> {
    fields(message, path).into_iter().map(|text| str::from_utf8(text).unwrap()).collect()
}

#[test]
fn perfetto_has_counters_launches_and_findings() {
    let mut file = Vec::new();
    write_perfetto(&mut file, &Replay::new(&sample()), &Symbolizer::default()).unwrap();
    assert_eq!(numbers(&file, &[1, 60, 3, 1]), [41]);
    assert_eq!(texts(&file, &[1, 60, 2]), ["heap memory", "device memory", "findings", "device 0 launches"]);
    assert_eq!(numbers(&file, &[1, 11, 30]), [107, 900, 7]);
    assert_eq!(texts(&file, &[1, 11, 23]), ["double-free", "step"]);
    assert_eq!(numbers(&file, &[1, 8]), [0, 5000, 5000, 9000, 5000]);
}

#[test]
fn pprof_has_a_sample_for_each_stack_and_region() {
    let (mut file, mut profile) = (Vec::new(), Vec::new());
    write_pprof(&mut file, &Replay::new(&sample()).profile(), &Symbolizer::default()).unwrap();
    flate2::read::GzDecoder::new(&file[..]).read_to_end(&mut profile).unwrap();
    let strings = texts(&profile, &[6]);
    let named = |path| numbers(&profile, path).into_iter().map(|index| strings[index as usize]).collect::<Vec<_>>();
    assert_eq!((strings[0], named(&[14])), ("", vec!["peak_space"]));
    assert_eq!(
        numbers(&profile, &[2, 2]),
        [[1, 100, 0, 0, 0, 100], [1, 7, 1, 7, 0, 7], [1, 900, 1, 900, 0, 900]].concat()
    );
    assert_eq!(named(&[2, 3, 2]), ["heap", "41", "heap", "41", "device", "41"]);
    assert_eq!((numbers(&profile, &[2, 1]), named(&[5, 2])), (vec![1, 2, 2], vec!["0x10", "0x20"]));
}

#[test]
fn a_name_cannot_break_a_folded_line() {
    let folded = |region, measure| {
        let mut file = Vec::new();
        write_folded(&mut file, &Replay::new(&sample()).profile(), &Symbolizer::default(), region, measure).unwrap();
        String::from_utf8(file).unwrap()
    };
    assert_eq!(folded(Region::Heap, Measure::Peak), "a,b\\n;0x10 100\na,b\\n;0x20 7\n");
    assert_eq!(folded(Region::Device, Measure::Allocations), "a,b\\n;0x20 1\n");
}
