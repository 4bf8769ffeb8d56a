//! The stages that keep malloc's alignment, so that any finding of theirs counts once it repeats.

#![forbid(unsafe_code)]

use cutrace_format::finding::Kind;
use cutrace_format::trial::{Placement, Trial};
use cutrace_reader::text::counted;

use super::outcome::Ending;
use super::runner::Plan;
use super::sighting::Signature;
use super::state::Hunt;

pub const MALLOC_ALIGNMENT: u8 = 16;

pub fn found(count: usize) -> String {
    if count == 0 { "nothing new".into() } else { format!("{} that repeated", counted(count as u64, "finding")) }
}

/// With another heap than usual, a crash may only mean that memory or mappings ran out.
fn is_no_crash(signature: &Signature) -> bool {
    !matches!(signature.kind, Kind::Crash | Kind::StackExhaustion)
}

pub fn with_zeros(hunt: &mut Hunt) -> anyhow::Result<Option<String>> {
    hunt.control()?;
    hunt.control()?;
    let is_repeatable = hunt.reference().varying_parts().is_empty();
    Ok(Some(if is_repeatable { "the same result twice" } else { "the result varies by itself" }.into()))
}

pub fn behind(hunt: &mut Hunt) -> anyhow::Result<Option<String>> {
    guard(hunt, "guards behind the blocks", Placement::End { alignment: MALLOC_ALIGNMENT, slack: 0 })
}

pub fn in_front(hunt: &mut Hunt) -> anyhow::Result<Option<String>> {
    guard(hunt, "guards in front of the blocks", Placement::Start)
}

fn guard(hunt: &mut Hunt, doing: &str, placement: Placement) -> anyhow::Result<Option<String>> {
    let mut plan = hunt.plan(Trial { guards: Some(hunt.guards_everywhere(placement)), ..Trial::default() });
    if hunt.may_choose_launches && placement != Placement::Start {
        plan.variables.push(("CUTRACE_CHECK_LAUNCHES", "all".into()));
    }
    let run = hunt.runner.run(doing, &plan)?;
    hunt.note_caveats(&run);
    let (outcome, is_quiet) = (run.outcome.clone(), run.sightings.is_empty());
    let count = hunt.confirm(run, &plan, is_no_crash)?;
    let caution = match outcome.ending {
        Ending::Stopped => "; the run was stopped before its end, and --timeout gives it longer",
        _ if count == 0 && !hunt.reference().ends_like(&outcome) => "; but the program ended in another way",
        _ => "",
    };
    if is_quiet && caution.is_empty() {
        hunt.with_guards.push(outcome);
    }
    Ok(Some(found(count) + caution))
}

/// Finds the lines of the stores whose damage is known. `--guard-from` gives up alignment, so nothing else counts.
pub fn on_earlier_findings(hunt: &mut Hunt) -> anyhow::Result<Option<String>> {
    let mut lines = None;
    for index in 0..hunt.evidence.exhibits.len() {
        let exhibit = &hunt.evidence.exhibits[index];
        let damage: Vec<_> =
            exhibit.confirmed.iter().filter(|each| hunt.evidence.lacks_line_of(each)).cloned().collect();
        if damage.is_empty() {
            continue;
        }
        let variables = vec![("CUTRACE_GUARD_FROM", exhibit.run.folder.path().into())];
        let plan = Plan { variables, ..hunt.plan(Trial::default()) };
        let run = hunt.runner.run("guards on the damaged blocks", &plan)?;
        let is_store = |store: &Signature| !store.lacks_line && damage.iter().any(|damage| damage.is_like(store));
        *lines.get_or_insert(0) += hunt.confirm(run, &plan, is_store)?;
    }
    Ok(lines.map(|count| match count {
        0 => "no store was caught in the act".into(),
        _ => format!("the line of {}", counted(count as u64, "store")),
    }))
}
