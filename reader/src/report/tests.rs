use cutrace_format::finding::{self as recorded, Access, Bound, Detail, Detection, Kind, Outcome, Region};
use cutrace_format::record::{self, Frame, Module, Record};

use super::*;
use crate::trace::TraceBuilder;

fn frames(addresses: &[u64]) -> Vec<Frame> {
    addresses.iter().map(|address| Frame { module: 1, address: *address }).collect()
}

fn overflow(call: &str, size: u64, room: u64) -> recorded::Finding {
    recorded::Finding {
        access: Some(Access::Write),
        call: Some(call.into()),
        address: Some(4096),
        size: Some(size),
        object: Some(recorded::Object { start: 4096, size: room, ..recorded::Object::default() }),
        stack: frames(&[0x11c4, 0x1093]),
        ..recorded::Finding::default()
    }
}

fn trace(rank: u32, findings: &[recorded::Finding]) -> Trace {
    let process = record::Process { pid: 100 + rank, rank: Some(rank), ..record::Process::default() };
    let mut builder = TraceBuilder::new(u64::from(rank) + 1, process);
    let build_id = vec![0x5b, 0xe1, 0xc0, 0xde, 0x77];
    builder.record(Record::Module(Module { id: 1, path: b"viewer".into(), build_id, ..Module::default() }));
    findings.iter().for_each(|finding| builder.finding(finding.clone(), 2));
    builder.build()
}

fn text_of(traces: &[Trace]) -> String {
    let (symbolizer, mut out) = (Symbolizer::default(), Vec::new());
    let report = Report::new(traces, &symbolizer);
    text::Printer { out: &mut out, symbolizer: &symbolizer, colour: false }.report(&report).unwrap();
    String::from_utf8(out).unwrap()
}

fn words(finding: recorded::Finding) -> Explanation {
    explain(&Report::new(&[trace(0, &[finding])], &Symbolizer::default()).findings[0])
}

#[test]
fn a_fortified_overflow_reads_well() {
    let mut finding = overflow("strcpy", 39, 32);
    finding.object.iter_mut().for_each(|object| (object.region, object.bound) = (Region::Stack, Bound::Fortify));
    finding.outcome = Outcome::FortifyAborted;
    finding.details.push(Detail::Text(b"grid\x1b[2J".into()));
    let text = text_of(&[trace(0, &[finding])]);
    let start = r#"error: strcpy writes 39 bytes into a 32-byte stack buffer, 7 past its end
  text:  "grid\u{1b}[2J"
  at     viewer+0x11c4  (no symbols; build id 5be1c0de)
         viewer+0x1093
"#;
    assert!(text.starts_with(start), "{text}");
    assert!(text.contains("  help:  --on-error clamp would cut the text to 31 characters and carry on\n"), "{text}");
}

#[test]
fn one_bug_on_many_ranks_and_paths_is_one_finding() {
    let other_caller = recorded::Finding { stack: frames(&[0x11c4, 0x2000]), ..overflow("memcpy", 9, 5) };
    let other_site = recorded::Finding { stack: frames(&[0x1200]), ..overflow("memcpy", 9, 5) };
    let mut traces: Vec<_> =
        [0, 1, 2].map(|rank| trace(rank, &[overflow("memcpy", 9, 5), other_caller.clone()])).into();
    traces.push(trace(7, &[overflow("memcpy", 9, 5), other_site]));
    let report = Report::new(&traces, &Symbolizer::default());
    let merged: Vec<_> = report.findings.iter().map(|finding| (finding.count, finding.ranks())).collect();
    assert_eq!(merged, [(14, vec![0, 1, 2, 7]), (2, vec![7])]);
    assert!(text_of(&traces).contains("14 times on ranks 0-2, 7"));
}

#[test]
fn the_numbers_suggest_the_cause() {
    for (finding, hint) in [
        (overflow("strcpy", 12, 11), "terminator"),
        (overflow("memcpy", 200, 8), "sizeof of a pointer"),
        (overflow("memset", 400, 100), "exactly 4 times"),
        (overflow("memcpy", -4i64 as u64, 100), "negative"),
        (recorded::Finding { detection: Detection::AtExit, ..overflow("free", 90, 16) }, "--guard-from"),
    ] {
        let help = words(finding).help.concat();
        assert!(help.contains(hint), "{help}");
    }
    assert_eq!(words(overflow("memcpy", 27, 11)).help, [""; 0]);
}

#[test]
fn a_kernel_is_named_only_when_its_launch_is_known() {
    let on_device = |detail| {
        let mut finding = recorded::Finding { call: None, address: Some(4104), ..overflow("", 192, 8) };
        finding.object.iter_mut().for_each(|object| object.region = Region::Device);
        words(recorded::Finding { detection: Detection::Device, details: vec![detail], ..finding })
    };
    let kernel = b"_Z7productPKfPf".to_vec();
    let known = on_device(Detail::Launch(recorded::Launch { kernel: kernel.clone(), ..recorded::Launch::default() }));
    assert_eq!(known.headline, "kernel product writes 192 bytes past the end of an 8-byte device block, at offset 8");
    let range = on_device(Detail::LaunchRange { first: 3, last: 9, kernels: vec![kernel] });
    assert!(range.headline.starts_with("a kernel writes"));
    assert_eq!(range.facts, [("launch", "one of numbers 3 to 9, among them product".into())]);
}

#[test]
fn every_kind_has_words_even_with_absurd_numbers() {
    for kind in Kind::ALL {
        for number in [0, 1 << 63, u64::MAX] {
            let absurd = recorded::Finding { address: Some(number), ..overflow("memcpy", number, !number) };
            for finding in [absurd, recorded::Finding::default()] {
                let text = text_of(&[trace(0, &[recorded::Finding { kind, ..finding }])]);
                assert!(text.lines().next().unwrap().split(' ').count() > 3, "{text}");
            }
        }
    }
}

#[test]
fn a_free_under_a_queued_copy_is_told_from_a_kernels_store() {
    let queued = overflow("cudaMemcpyAsync", 16, 16);
    let said = words(recorded::Finding { kind: Kind::UseAfterFree, detection: Detection::Device, ..queued });
    assert_eq!(
        said.headline,
        "a 16-byte heap block is freed while cudaMemcpyAsync is still queued to write 16 bytes of it"
    );
    assert!(said.help.concat().contains("wait for an event"));
}

#[test]
fn guard_from_is_not_offered_for_memory_that_it_cannot_guard() {
    let mut finding = recorded::Finding { detection: Detection::AtExit, call: None, ..overflow("", 90, 16) };
    finding.object.iter_mut().for_each(|object| object.region = Region::Managed);
    assert!(!words(finding).help.concat().contains("--guard"));
}
