//! Device faults, which surface in whatever call comes later.

use cutrace_format::finding::{Detail, Detection, Finding, Kind, Outcome};

use super::host::report;
use super::types::{FAULTS, Status};
use super::zones::{blame, damage};
use super::{driver, state};

pub fn is_fault(status: Status) -> bool {
    FAULTS.iter().any(|(fault, _)| *fault == status)
}

/// Looks at a status on its way to the program.
#[inline]
pub fn notice(status: Status) -> Status {
    if status >= FAULTS[0].0 {
        explain(status);
    }
    status
}

#[cold]
fn explain(status: Status) -> Option<()> {
    let (_, error) = FAULTS.into_iter().find(|(fault, _)| *fault == status)?;
    let current = driver::current_context();
    let findings = state::with(|state| {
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
        let suspects = Some(running(true)).filter(|suspects| !suspects.is_empty()).unwrap_or_else(|| running(false));
        let mut finding = Finding {
            kind: Kind::DeviceFault,
            detection: Detection::Device,
            outcome: Outcome::Fatal,
            details: vec![Detail::CudaError(error.into())],
            ..Finding::default()
        };
        let culprit = blame::accuse(&mut finding, &suspects);
        for argument in culprit.and_then(|launch| launch.arguments.as_ref()).into_iter().flatten().take(16) {
            if let Some(block) = state.table.recall(argument.block.base, argument.block.generation) {
                let mut object = block.object();
                if culprit.is_some_and(|launch| launch.clock < block.since.clock) {
                    object.freed.clear();
                }
                let offset = argument.address.wrapping_sub(block.start()) as i64;
                finding.details.push(Detail::Argument { index: argument.index, offset, object });
            }
        }
        findings.push(finding);
        Some(findings)
    })?;
    findings.into_iter().for_each(report);
    Some(())
}
