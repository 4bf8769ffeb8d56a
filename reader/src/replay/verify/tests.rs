use cutrace_format::event::{Census, CudaAction, Note, Operation, Side};
use cutrace_format::finding::{Access, Bound, Finding, Kind, Object, Region};

use crate::replay::script::{HEAP, Script};
use crate::replay::{Replay, Verdict};

const DEVICE: u64 = 1 << 40;

fn verdict(script: Script) -> Verdict {
    Replay::new(&[script.build()]).verify().remove(0)
}

#[track_caller]
fn assert_confirmed(script: Script, findings: u64) {
    let verdict = verdict(script);
    assert_eq!((verdict.disagreements, verdict.findings_confirmed), (vec![], findings));
}

#[track_caller]
fn assert_disagrees(script: Script, text: &str) {
    let disagreements = verdict(script).disagreements;
    assert!(disagreements.iter().any(|each| each.contains(text)), "{disagreements:?}");
}

/// The finding for the script's next event.
fn finding(script: &Script, kind: Kind, call: &str, address: u64, object: (Region, u64, u64)) -> Finding {
    let (region, start, size) = object;
    let object = Some(Object { region, start, size, ..Object::default() });
    Finding {
        kind,
        call: Some(call.into()),
        address: Some(address),
        object,
        position: script.position(),
        ..Finding::default()
    }
}

fn write(size: u64, finding: Finding) -> Finding {
    Finding { access: Some(Access::Write), size: Some(size), ..finding }
}

/// Three overflows of a 10-byte block, recorded as `doctor` has it.
fn overflows(doctor: impl FnOnce(&mut Finding, &mut u64)) -> Script {
    let mut script = Script::new();
    script.malloc(HEAP, 10).memset(HEAP, 10);
    let (mut finding, mut count) =
        (write(11, finding(&script, Kind::Overflow, "memset", HEAP, (Region::Heap, HEAP, 10))), 3);
    doctor(&mut finding, &mut count);
    script.builder.finding(finding, count);
    script.memset(HEAP, 11).memset(HEAP, 12).memset(HEAP + 9, 2);
    script
}

#[test]
fn a_true_recording_agrees() {
    assert_confirmed(overflows(|_, _| {}), 1);
}

#[test]
fn every_doctored_field_of_a_finding_is_noticed() {
    assert_disagrees(overflows(|_, count| *count = 2), "the events show 3 bad writes in memset, the findings 2");
    assert_disagrees(overflows(|_, count| *count = 4), "the events show 3 bad writes in memset, the findings 4");
    assert_disagrees(overflows(|finding, _| finding.kind = Kind::UseAfterFree), "the replay finds overflow");
    assert_disagrees(overflows(|finding, _| finding.size = Some(12)), "no such call");
    assert_disagrees(overflows(|finding, _| finding.address = Some(HEAP + 1)), "no such call");
    assert_disagrees(overflows(|finding, _| finding.access = Some(Access::Read)), "no such call");
    assert_disagrees(overflows(|finding, _| finding.call = Some("bzero".into())), "no such call");
    assert_disagrees(overflows(|finding, _| finding.position.event = 1), "no such call");
    assert_disagrees(overflows(|finding, _| finding.position.event = 99), "no event there");
    assert_disagrees(overflows(|finding, _| finding.object.as_mut().unwrap().size = 9), "has 10 bytes");
}

#[test]
fn a_finding_for_a_valid_call_is_noticed() {
    let mut script = Script::new();
    script.malloc(HEAP, 10);
    script.builder.finding(write(10, finding(&script, Kind::Overflow, "memset", HEAP, (Region::Heap, HEAP, 10))), 1);
    script.memset(HEAP, 10);
    assert_disagrees(script, "valid in the replay");
}

#[test]
fn every_kind_of_fault_needs_its_finding() {
    type Calls = fn(&mut Script) -> &mut Script;
    let faults: [(Calls, &str); 8] = [
        (|script| script.memset(HEAP + 64, 33), "overflow"),
        (|script| script.memset(HEAP + 60, 8), "underflow"),
        (|script| script.free(HEAP + 64).memset(HEAP + 64, 1), "use-after-free"),
        (|script| script.free(HEAP + 64).free(HEAP + 64), "double-free"),
        (|script| script.realloc(HEAP + 65, 0, 1), "invalid-free"),
        (|script| script.host("memcpy", Operation::Copy, [HEAP + 64, HEAP + 66, 8]), "overlap"),
        (|script| script.host("memcmp", Operation::Compare, [1, HEAP + 64, 33]), "bad read"),
        (
            |script| {
                script.host("operator new[]", Operation::Allocate, [HEAP, 0, 8]);
                script.host("operator delete", Operation::Free, [HEAP, 0, 0])
            },
            "mismatched-free",
        ),
    ];
    for (fault, text) in faults {
        let mut script = Script::new();
        fault(script.malloc(HEAP + 64, 32));
        assert_disagrees(script, text);
    }
}

#[test]
fn a_use_after_free_in_a_later_epoch_is_not_excused() {
    let mut script = Script::new();
    script.malloc(HEAP, 8).free(HEAP).on(0, 2, 0).memset(1, 1);
    script.on(1, 2, 0).memset(HEAP, 8);
    assert_disagrees(script, "use-after-free");
}

#[test]
fn a_fault_goes_before_the_streams_that_wait_for_its_sequel() {
    let mut script = Script::new();
    script.on(1, 1, 0).free(HEAP + 64);
    script.on(2, 1, 5).malloc(HEAP, 10);
    script.builder.finding(write(11, finding(&script, Kind::Overflow, "memset", HEAP, (Region::Heap, HEAP, 10))), 1);
    script.memset(HEAP, 11).malloc(HEAP + 64, 1);
    assert_confirmed(script, 1);
}

#[test]
fn what_only_the_library_knows_is_left_to_it() {
    let mut script = Script::new();
    script.malloc(HEAP, 32).host("operator new", Operation::Allocate, [HEAP + 64, 0, 8]).free(HEAP + 64).free(0x1234);
    let mut fortified = write(20, finding(&script, Kind::Overflow, "memset", HEAP, (Region::Heap, HEAP, 16)));
    fortified.object.as_mut().unwrap().bound = Bound::Fortify;
    script.builder.finding(fortified, 1);
    script.memset(HEAP, 20);
    let verdict = verdict(script);
    assert_eq!((verdict.disagreements, verdict.findings_beyond_events), (vec![], 1));
}

#[test]
fn the_live_set_must_equal_an_exact_census() {
    let counted = |census| {
        let mut script = Script::new();
        script
            .malloc(HEAP, 8)
            .note(Note::Census(census))
            .on(1, 1, 9)
            .malloc(HEAP + 32, 4)
            .malloc(HEAP + 64, 1)
            .free(HEAP + 64);
        script
    };
    let census = Census { blocks: 2, bytes: 12, address_sum: 2 * HEAP + 32, exact: true };
    let agreed = verdict(counted(census));
    assert_eq!((agreed.disagreements, agreed.unchecked, agreed.live_blocks), (vec![], vec![], Some(2)));
    assert_disagrees(counted(Census { bytes: 13, ..census }), "13 bytes in 2 blocks");
    assert_disagrees(counted(Census { address_sum: 0, ..census }), "address sum 0x0");
    assert_eq!(verdict(counted(Census { bytes: 13, exact: false, ..census })).live_blocks, None);
}

#[test]
fn a_missing_free_is_noticed_unless_events_were_lost() {
    let reused = |lost| {
        let mut script = Script::new();
        script.malloc(HEAP, 8);
        if lost {
            script.builder.lose(0, 2);
        }
        script.malloc(HEAP, 8);
        script
    };
    assert_disagrees(reused(false), "1 block overlapped");
    let verdict = verdict(reused(true));
    assert!(verdict.disagreements.is_empty() && verdict.unchecked[0].contains("2 events lost"));
}

fn upload(address: u64, bytes: u64) -> CudaAction {
    let side = |address, region| Some(Side { address, extent: bytes, region });
    CudaAction::Copy { to: side(address, Some(Region::Device)), from: side(HEAP, None), bytes }
}

fn with_device_block() -> Script {
    let mut script = Script::new();
    script.malloc(HEAP, 200).cuda(
        "cuMemAlloc",
        0,
        CudaAction::Allocate { address: DEVICE, size: 100, region: Region::Device },
    );
    script
}

#[test]
fn both_sides_of_a_cuda_copy_are_judged() {
    let overrun = |bytes| {
        let mut script = with_device_block();
        let recorded = finding(&script, Kind::Overflow, "cuMemcpyHtoD", DEVICE, (Region::Device, DEVICE, 100));
        script.builder.finding(write(bytes, recorded), 1);
        // The driver's own calls come between the finding and its event.
        script.memset(1, 40).cuda("cuMemcpyHtoD", 1, upload(DEVICE, bytes));
        script
    };
    assert_confirmed(overrun(200), 1);
    assert_disagrees(overrun(201), "1 bad read in cuMemcpyHtoD");
}

#[test]
fn a_second_cuda_free_needs_its_finding() {
    let mut script = with_device_block();
    let free = CudaAction::Free { address: DEVICE };
    script.cuda("cuMemFree", 0, free).cuda("cuMemFree", 1, free);
    assert_disagrees(script, "double-free");
}

#[test]
fn a_released_cuda_block_is_beyond_the_events() {
    let mut script = with_device_block();
    let free = CudaAction::Free { address: DEVICE };
    script.cuda("cuMemFree", 0, free).cuda("cuMemFree", 0, CudaAction::Released { address: DEVICE });
    let mut recorded = finding(&script, Kind::DoubleFree, "cuMemFree", DEVICE, (Region::Device, DEVICE, 100));
    recorded.object.as_mut().unwrap().allocated.push(Default::default());
    script.builder.finding(recorded, 1);
    script.cuda("cuMemFree", 1, free);
    let verdict = verdict(script);
    assert_eq!((verdict.disagreements, verdict.findings_beyond_events), (vec![], 1));
}

#[test]
fn adjacent_mappings_are_one_buffer() {
    let mut script = Script::new();
    script.malloc(HEAP, 200);
    for address in [DEVICE, DEVICE + 64] {
        script.cuda("cuMemMap", 0, CudaAction::Map { address, size: 64 });
    }
    script.cuda("cuMemcpyHtoD", 0, upload(DEVICE, 128));
    let recorded = finding(&script, Kind::Overflow, "cuMemcpyHtoD", DEVICE + 64, (Region::Device, DEVICE, 128));
    script.builder.finding(write(65, recorded), 1);
    script.cuda("cuMemcpyHtoD", 1, upload(DEVICE + 64, 65));
    assert_confirmed(script, 1);
}
