//! Version 1's types are encoded by position, so a new field or a moved variant would make old traces read as
//! damage. The checksums are of the bytes that version 1 wrote, and never change: add an `Extension` instead.

use cutrace_format::event::{Census, CudaAction, CudaEvent, Note, Operation, Side, Site, Tick};
use cutrace_format::finding::{
    Access, Bound, Detail, Detection, Finding, Kind, Launch, Object, Outcome, Position, Recursion, Region, Signal,
};
use cutrace_format::options::{Level, OnError, Options};
use cutrace_format::record::{Caveat, Extent, Fork, Frame, Module, Place, Process, Record};
use serde::Serialize;

const FRAME: Frame = Frame { module: 1, address: 2 };

fn checksum(value: &impl Serialize) -> u32 {
    crc32fast::hash(&postcard::to_extend(value, Vec::new()).unwrap())
}

fn object() -> Object {
    let (name, allocated) = (Some(b"name".into()), vec![FRAME]);
    Object { region: Region::Stack, start: 3, size: 4, bound: Bound::Fortify, name, allocated, freed: vec![FRAME; 2] }
}

fn details() -> Vec<Detail> {
    vec![
        Detail::Text(b"text".into()),
        Detail::Format(b"%s".into()),
        Detail::Limit(1),
        Detail::Distance(-2),
        Detail::AllocatedWith("new".into()),
        Detail::DeletedSize(3),
        Detail::Fingerprint(4),
        Detail::Signal(Signal { number: 5, code: 6, address: Some(7), masked: true, poison_in_registers: false }),
        Detail::AbortMessage(b"abort".into()),
        Detail::Recursion(Recursion { cycle: vec![FRAME], depth: 8, stack_limit: 9 }),
        Detail::Leaked { blocks: 10, bytes: 11, indirect: true },
        Detail::Launch(Launch { kernel: b"kernel".into(), grid: [1, 2, 3], block: [4, 5, 6], number: 12 }),
        Detail::LaunchRange { first: 13, last: 14, kernels: vec![b"kernel".into()] },
        Detail::Argument { index: 15, offset: 16, object: object() },
        Detail::CudaError("error".into()),
        Detail::Direction { stated: "up".into(), actual: "down".into() },
    ]
}

#[test]
fn plain_variants_keep_their_numbers() {
    use {Detection::*, Operation::*, Outcome::*, Region::*};
    let variants = (
        Kind::ALL,
        [Access::Read, Access::Write],
        [Heap, Stack, Global, Region::Device, Pinned, Managed],
        [Bound::Exact, Bound::Fortify, Bound::Frame { depth: 1, below_cfa: 2 }, Bound::Unknown],
        [Call, AtFree, AtReuse, AtExit, AtCrash, GuardPage, Detection::Signal, Detection::Device],
        [Ran, Skipped, Clamped, Aborted, FortifyAborted, Refused, Fatal],
        [Allocate, Free, Reallocate, Read, Write, Copy, Move, Compare],
        [OnError::Continue, OnError::Abort, OnError::Clamp],
        [Level::Findings, Level::Allocations, Level::All],
    );
    assert_eq!(checksum(&variants), 3_903_198_856);
}

#[test]
fn records_keep_their_bytes() {
    let options = Options {
        output: Some(b"output".into()),
        on_error: OnError::Clamp,
        record: Level::Allocations,
        max_size: 3,
        quarantine: 4,
        guard: true,
        guard_from: Some(b"from".into()),
        leaks: false,
        unpool: true,
        suppress: Some(b"rules".into()),
        no_follow: false,
    };
    let process = Process {
        pid: 1,
        parent: 2,
        command: vec![b"app".into()],
        directory: b"/".into(),
        host: b"host".into(),
        rank: Some(3),
        started: 4,
        fork: Some(Fork { parent_trace: 5, epoch: 6 }),
        options,
    };
    let finding = Finding {
        kind: Kind::Leak,
        access: Some(Access::Write),
        call: Some("call".into()),
        address: Some(1),
        size: Some(2),
        object: Some(object()),
        stack: vec![FRAME],
        detection: Detection::AtExit,
        outcome: Outcome::Refused,
        details: details(),
        thread: 3,
        micros: 4,
        position: Position { stream: 5, event: 6 },
    };
    let extent = |place| {
        let (access, text) = (Access::Read, Some(b"text".into()));
        Record::Extent(Extent { call: 1, access, size: 2, place, stack: 3, text, thread: 4, micros: 5 })
    };
    let mut records = vec![
        Record::Process(process.into()),
        Record::Module(Module { id: 1, path: b"/app".into(), build_id: vec![2], bias: 3, stamp: Some((4, 5)) }),
        Record::Finding(finding.into()),
        Record::Exited(1),
        Record::Killed(2),
        Record::Call { id: 1, name: "call".into() },
        Record::Stacks { parent: 1, chain: vec![(2, FRAME)] },
        extent(Place::Local { depth: 1, below_cfa: 2, above_sp: 3, from_fp: -4 }),
        extent(Place::Global { module: 1, address: 2 }),
        Record::Kernel { id: 1, name: b"kernel".into() },
        Record::Symbols { piece: 1, bytes: vec![2] },
    ];
    let caveats = [
        Caveat::OwnMalloc(b"malloc".into()),
        Caveat::OwnOperatorNew(b"new".into()),
        Caveat::GuardLimit(1),
        Caveat::OutOfSpace,
        Caveat::TooManyStacks,
        Caveat::TooManyExtents,
        Caveat::Leaks("leaks".into()),
        Caveat::PooledTensors("pool".into()),
        Caveat::Cuda("cuda".into()),
    ];
    records.extend(caveats.map(Record::Caveat));
    assert_eq!(checksum(&records), 1_404_959_368);
}

#[test]
fn notes_keep_their_bytes() {
    let side = Side { address: 1, extent: 2, region: Some(Region::Pinned) };
    let actions = [
        CudaAction::Allocate { address: 1, size: 2, region: Region::Device },
        CudaAction::Free { address: 3 },
        CudaAction::Map { address: 4, size: 5 },
        CudaAction::Unmap { address: 6, size: 7 },
        CudaAction::Register { address: 8, size: 9 },
        CudaAction::Unregister { address: 10 },
        CudaAction::Copy { to: Some(side), from: None, bytes: 11 },
        CudaAction::Set { to: side, bytes: 12 },
        CudaAction::Launch { kernel: 13, grid: [1, 2, 3], block: [4, 5, 6] },
        CudaAction::LaunchGraph,
        CudaAction::Released { address: 14 },
    ];
    let cuda =
        actions.map(|action| Note::Cuda(CudaEvent { call: 1, stack: 2, device: 3, stream: 4, status: 5, action }));
    let others = [
        Note::Tick(Tick { epoch: 1, micros: 2, thread: 3 }),
        Note::Define { slot: 1, site: Site { operation: Operation::Move, continues: true, call: 2, stack: 3 } },
        Note::HeapMapped { start: 1, length: 2 },
        Note::HeapUnmapped { start: 3, length: 4 },
        Note::Census(Census { blocks: 1, bytes: 2, address_sum: 3, exact: true }),
    ];
    assert_eq!(checksum(&(cuda, others)), 1_196_365_719);
}
