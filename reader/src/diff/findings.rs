//! Which findings of two runs are the same bug.
//!
//! They pair up in passes, from the surest likeness to the loosest: an edit moves lines, a rebuild takes
//! the old run's symbols away, and other input changes sizes. Each pass sorts the old findings into queues,
//! so that a new one finds its partner without a search.

use std::collections::{BTreeSet, HashMap, VecDeque};

use crate::report::Finding;
use crate::symbols::{Location, without_parameters};

/// How much of two findings' sites has to agree.
#[derive(Clone, Copy, PartialEq)]
enum Agreement {
    Line,
    Function,
    /// Nothing, since one of them has no symbols.
    Nothing,
}

/// Removes the findings that both runs have, and returns the new run's. Each one pairs with at most
/// one other, so a second bug in a function that had one is new.
pub(super) fn take_common<'a>(old: &mut Vec<&'a Finding>, new: &mut Vec<&'a Finding>) -> Vec<&'a Finding> {
    let mut common = Vec::new();
    for agreement in [Agreement::Line, Agreement::Function, Agreement::Nothing] {
        for with_sizes in [true, false] {
            let likeness = |finding: &Finding| (describe(finding, agreement), with_sizes.then_some(sizes(finding)));
            let mut unpaired = HashMap::<_, Candidates>::new();
            for (index, finding) in old.iter().enumerate() {
                unpaired.entry(likeness(finding)).or_default().add(index, finding, agreement);
            }
            let mut is_paired = vec![false; old.len()];
            common.extend(new.extract_if(.., |finding| {
                let alike = unpaired.get_mut(&likeness(finding));
                let partner = alike.and_then(|alike| alike.take(finding, agreement));
                partner.inspect(|index| is_paired[*index] = true).is_some()
            }));
            let mut is_paired = is_paired.into_iter();
            old.retain(|_| is_paired.next() != Some(true));
        }
    }
    common
}

/// Old findings that are alike, by their index.
#[derive(Default)]
struct Candidates<'a> {
    /// By their build, if that pins them to an address, and by whether their function is known.
    groups: HashMap<(Option<&'a str>, bool), Group>,
}

#[derive(Default)]
struct Group {
    /// With their addresses.
    all: BTreeSet<(usize, u64)>,
    by_address: HashMap<u64, VecDeque<usize>>,
}

impl<'a> Candidates<'a> {
    fn add(&mut self, index: usize, old: &'a Finding, agreement: Agreement) {
        // Within one build, another address is another bug.
        let is_pinned = agreement != Agreement::Line && old.cycle.is_empty();
        let (build, address) = build_and_address(old);
        let group = self.groups.entry((build.filter(|_| is_pinned), function(old.site()).is_some())).or_default();
        group.all.insert((index, address));
        group.by_address.entry(address).or_default().push_back(index);
    }

    /// Removes the first one that may be the same bug as `new`.
    fn take(&mut self, new: &Finding, agreement: Agreement) -> Option<usize> {
        let (build, address) = build_and_address(new);
        let needs_nameless = agreement == Agreement::Nothing && function(new.site()).is_some();
        let first_of = |(&(old_build, is_named), group): (&(Option<&str>, bool), &Group)| {
            if is_named && needs_nameless {
                None
            } else if old_build.is_some() && old_build == build {
                group.by_address.get(&address)?.front().map(|index| (*index, address))
            } else {
                group.all.first().copied()
            }
        };
        let (index, address) = self.groups.iter().filter_map(first_of).min()?;
        let group = self.groups.values_mut().find(|group| group.all.contains(&(index, address)))?;
        group.all.remove(&(index, address));
        group.by_address.get_mut(&address)?.pop_front()
    }
}

fn build_and_address(finding: &Finding) -> (Option<&str>, u64) {
    finding.site().map_or((None, 0), |site| (site.build_id.as_deref(), site.address))
}

fn function(site: Option<&Location>) -> Option<&str> {
    Some(without_parameters(site?.function.as_ref()?))
}

fn sizes(finding: &Finding) -> (Option<u64>, Option<i64>, Option<u64>) {
    (finding.size, finding.offset, finding.object.as_ref().and_then(|object| object.size))
}

fn describe(finding: &Finding, agreement: Agreement) -> String {
    let object = finding.object.as_ref();
    let call = finding.call.as_ref().filter(|_| !finding.is_found_later());
    let region = object.map(|object| object.region);
    let what = (finding.kind, finding.access, call, &finding.kernel, &finding.signal, region);
    match agreement {
        Agreement::Line => finding.identity(),
        Agreement::Function => {
            let cycle = BTreeSet::from_iter(finding.cycle_names());
            let site = finding.site().filter(|_| cycle.is_empty());
            let origin: Vec<_> = finding.origin().map(Some).map(function).collect();
            format!("{:?}", (what, function(site), origin, cycle, object.map(|object| &object.name)))
        }
        Agreement::Nothing => format!("{what:?}"),
    }
}
