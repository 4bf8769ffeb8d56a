//! Which findings of two runs are the same bug.

use std::collections::HashMap;

use crate::report::Finding;
use crate::symbols::{Location, user_site, without_parameters};

/// Removes the findings that both runs have, and returns the new run's. Each one pairs with at most
/// one other, so a second bug in a function that had one is new.
pub(super) fn take_common<'a>(old: &mut Vec<&'a Finding>, new: &mut Vec<&'a Finding>) -> Vec<&'a Finding> {
    // From the surest likeness to the loosest: an edit moves lines, and other input changes sizes.
    let likenesses: [fn(&Finding) -> String; 4] = [
        |finding| finding.identity() + &numbers(finding),
        Finding::identity,
        |finding| without_lines(finding) + &numbers(finding),
        without_lines,
    ];
    let mut common = Vec::new();
    for likeness in likenesses {
        let mut unpaired = HashMap::<_, Vec<_>>::new();
        old.iter().for_each(|finding| unpaired.entry(likeness(finding)).or_default().push(*finding));
        common.extend(new.extract_if(.., |finding| {
            let Some(alike) = unpaired.get_mut(&likeness(finding)) else { return false };
            let Some(place) = alike.iter().position(|other| may_be_one(other, finding)) else { return false };
            let paired = alike.remove(place);
            old.retain(|other| !std::ptr::eq(*other, paired));
            true
        }));
    }
    common
}

fn allocation_site(finding: &Finding) -> Option<&Location> {
    user_site(&finding.object.as_ref()?.allocated)
}

/// Within one build, another line is another bug.
fn may_be_one(old: &Finding, new: &Finding) -> bool {
    let has_moved = |(old, new): (&Location, &Location)| {
        let place = |location: &Location| location.place().ok_or(location.address);
        old.build_id.is_some() && old.build_id == new.build_id && place(old) != place(new)
    };
    !old.cycle.is_empty() || !old.site().zip(new.site()).is_some_and(has_moved)
}

fn numbers(finding: &Finding) -> String {
    format!("{:?}", (finding.size, finding.offset, finding.object.as_ref().map(|object| object.size)))
}

fn without_lines(finding: &Finding) -> String {
    let function = |site: Option<&Location>| Some(without_parameters(site?.function.as_ref()?).to_owned());
    let mut cycle = finding.cycle_names();
    cycle.sort();
    let sites = [finding.site().filter(|_| cycle.is_empty()), allocation_site(finding)].map(function);
    let call = finding.call.as_ref().filter(|_| !finding.is_found_later());
    let object = finding.object.as_ref().map(|object| (object.region, &object.name));
    format!("{:?}", (finding.kind, finding.access, call, &finding.kernel, &finding.signal, object, sites, cycle))
}
