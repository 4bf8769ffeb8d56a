//! Which findings of two runs are the same bug.

use std::collections::{BTreeSet, HashMap};

use crate::report::Finding;
use crate::symbols::{Location, user_site, without_parameters};

/// How much of two findings' places has to agree.
#[derive(Clone, Copy)]
enum Place {
    Line,
    Function,
    /// For a finding without symbols.
    Unknown,
}

/// Removes the findings that both runs have, and returns the new run's. Each one pairs with at most
/// one other, so a second bug in a function that had one is new.
pub(super) fn take_common<'a>(old: &mut Vec<&'a Finding>, new: &mut Vec<&'a Finding>) -> Vec<&'a Finding> {
    let mut common = Vec::new();
    // From the surest likeness to the loosest: an edit moves lines, a rebuild takes the old run's
    // symbols away, and other input changes sizes.
    let passes =
        [Place::Line, Place::Function, Place::Unknown].into_iter().flat_map(|place| [(place, true), (place, false)]);
    for (place, with_sizes) in passes {
        let likeness = |finding: &Finding| (describe(finding, place), with_sizes.then(|| sizes(finding)));
        let mut unpaired = HashMap::<_, Vec<_>>::new();
        old.iter().for_each(|finding| unpaired.entry(likeness(finding)).or_default().push(*finding));
        common.extend(new.extract_if(.., |finding| {
            let Some(alike) = unpaired.get_mut(&likeness(finding)) else { return false };
            let Some(found) = alike.iter().position(|other| may_be_one(other, finding, place)) else { return false };
            let paired = alike.remove(found);
            old.retain(|other| !std::ptr::eq(*other, paired));
            true
        }));
    }
    common
}

fn function(site: Option<&Location>) -> Option<&str> {
    Some(without_parameters(site?.function.as_ref()?))
}

fn may_be_one(old: &Finding, new: &Finding, place: Place) -> bool {
    // Within one build, another line is another bug.
    let has_moved = |(old, new): (&Location, &Location)| {
        old.build_id.is_some() && old.build_id == new.build_id && old.address != new.address
    };
    match place {
        Place::Line => true,
        _ if old.cycle.is_empty() && old.site().zip(new.site()).is_some_and(has_moved) => false,
        Place::Function => true,
        Place::Unknown => function(old.site()).is_none() || function(new.site()).is_none(),
    }
}

fn sizes(finding: &Finding) -> (Option<u64>, Option<i64>, Option<u64>) {
    (finding.size, finding.offset, finding.object.as_ref().and_then(|object| object.size))
}

fn describe(finding: &Finding, place: Place) -> String {
    let object = finding.object.as_ref();
    let call = finding.call.as_ref().filter(|_| !finding.is_found_later());
    let what =
        (finding.kind, finding.access, call, &finding.kernel, &finding.signal, object.map(|object| object.region));
    match place {
        Place::Line => finding.identity(),
        Place::Function => {
            let cycle = BTreeSet::from_iter(finding.cycle_names());
            let sites =
                [finding.site().filter(|_| cycle.is_empty()), object.and_then(|object| user_site(&object.allocated))];
            format!("{:?}", (what, sites.map(function), cycle, object.map(|object| &object.name)))
        }
        Place::Unknown => format!("{what:?}"),
    }
}
