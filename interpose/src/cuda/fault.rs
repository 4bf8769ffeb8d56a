//! Device faults, which surface in whatever call comes later.

#![forbid(unsafe_code)]

use cutrace_format::finding::{Detail, Detection, Finding, Kind, Outcome};
use cutrace_format::record::Caveat;

use super::host::{report, report_extended};
use super::memory::table::BlockTable;
use super::twins::strays;
use super::types::{BREAKDOWNS, FAULTS, ILLEGAL_ADDRESS, NOT_READY, SUCCESS, Status};
use super::zones::history::{Argument, IssuedLaunch};
use super::zones::{blame, damage, service};
use super::{driver, dump, state, sync};
use crate::env::caveats;

/// What an access out of bounds can end in: an illegal address, a damaged stack, or a jump by one.
const FAULTS_OF_STRAYS: [Status; 4] = [ILLEGAL_ADDRESS, 714, 717, 718];

pub fn is_fault(status: Status) -> bool {
    FAULTS.iter().any(|(fault, _)| *fault == status)
}

/// Looks at a status on its way to the program.
#[inline]
pub fn notice(status: Status) -> Status {
    if status != SUCCESS && status != NOT_READY {
        let error = dump::true_error(status);
        explain(error);
        note_breakdown(error);
        return error;
    }
    status
}

#[cold]
fn note_breakdown(status: Status) {
    if let Some((_, error)) = BREAKDOWNS.into_iter().find(|(breakdown, _)| *breakdown == status) {
        sync::contexts().into_iter().for_each(service::report_damage);
        caveats::note(Caveat::Cuda(format!("CUDA stopped with {error}, so its last launches were not checked.")));
    }
}

/// Under `--guard` a freed block faults, where it would otherwise have shown the damage.
fn name_unmapped_block(finding: &mut Finding, launch: &IssuedLaunch, table: &BlockTable) {
    // The unused parts of a structure often hold stale pointers.
    let layout = launch.kernel.as_ref().and_then(|kernel| kernel.parameters()).unwrap_or_default();
    let is_pointer = |argument: &&Argument| matches!(layout.get(argument.index as usize), Some((_, 8)));
    let given = launch.arguments.iter().flatten().filter(is_pointer).filter_map(|argument| table.get(argument.block));
    let mut unmapped: Vec<_> = given.filter(|block| block.is_unmapped).collect();
    unmapped.dedup_by_key(|block| block.key());
    if let [block] = unmapped[..] {
        (finding.kind, finding.object) = (Kind::UseAfterFree, Some(block.object()));
    }
}

#[cold]
fn explain(status: Status) -> Option<()> {
    let (_, error) = FAULTS.into_iter().find(|(fault, _)| *fault == status)?;
    let current = driver::current_context();
    let dump = dump::read();
    let (mut damage, finding, kernels) = state::with(|state| {
        if std::mem::replace(&mut state.faulted, true) {
            return None;
        }
        let mut findings = Vec::new();
        for context in &mut state.contexts {
            findings.extend(damage::collect(context, &mut state.table, true));
        }
        // The error spreads to the process's other contexts, so the current one may be innocent.
        let running = |only_current: bool| {
            let contexts = state.contexts.iter().filter(|context| !only_current || current == Ok(context.handle));
            contexts.flat_map(|context| context.running()).collect::<Vec<_>>()
        };
        let by_marks = || Some(running(true)).filter(|suspects| !suspects.is_empty()).unwrap_or_else(|| running(false));
        let suspects = dump::blame::suspects(&state.contexts, dump.as_deref()).unwrap_or_else(by_marks);
        let kernels: Vec<_> = suspects.iter().map(|launch| launch.kernel.clone()).collect();
        let mut finding = Finding {
            kind: Kind::DeviceFault,
            detection: Detection::Device,
            outcome: Outcome::Fatal,
            details: vec![Detail::CudaError(error.into())],
            ..Finding::default()
        };
        let culprit = blame::accuse(&mut finding, &suspects);
        for argument in culprit.and_then(|launch| launch.arguments.as_ref()).into_iter().flatten().take(16) {
            if let Some(tensor) = culprit.and_then(|launch| state.tensors.holder_at(argument.address, launch.clock)) {
                let offset = (argument.address - tensor.start) as i64;
                finding.details.push(Detail::Argument { index: argument.index, offset, object: tensor.object() });
            } else if let Some(block) = state.table.recall(argument.block.base, argument.block.generation) {
                let mut object = block.object();
                if culprit.is_some_and(|launch| launch.clock < block.since.clock) {
                    object.freed.clear();
                }
                let offset = argument.address.wrapping_sub(block.start()) as i64;
                finding.details.push(Detail::Argument { index: argument.index, offset, object });
            }
        }
        if let Some(launch) = culprit.filter(|_| status == ILLEGAL_ADDRESS) {
            name_unmapped_block(&mut finding, launch, &state.table);
        }
        Some((findings, finding, kernels))
    })?;
    strays::sift(&mut damage);
    damage.into_iter().for_each(report);
    let has_strayed = match dump.as_ref().filter(|dump| !dump.kernel.is_empty()) {
        Some(dump) => strays::has_strayed(Some(dump.kernel.as_bytes())),
        None => kernels.iter().any(|kernel| strays::has_strayed(kernel.as_ref().map(|kernel| &kernel.name[..]))),
    };
    if !(has_strayed && FAULTS_OF_STRAYS.contains(&status)) {
        let (finding, extensions) = dump::blame::describe(finding, dump.as_deref());
        report_extended(finding, &extensions);
    }
    Some(())
}
