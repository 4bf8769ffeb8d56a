//! The texts of a finding that conditions are held against.

use super::condition::{Condition, Key};
use crate::report::kinds::{self, KINDS};
use crate::report::{Finding, origin};
use crate::symbols::{Location, native_index, system_site, user_site, without_parameters};

/// Stands between a function and its caller.
const CALLED_BY: &str = " <- ";
/// The site of a finding that has no stack.
pub(super) const NO_SITE: &str = "unknown";

/// `xmalloc <- load`.
pub(super) fn call_chain<'a>(callers: impl Iterator<Item = &'a Location>) -> String {
    let names: Vec<_> = callers.map(|caller| without_parameters(&caller.label()).to_owned()).collect();
    names.join(CALLED_BY)
}

fn chains_of(allocation: &[Location]) -> Vec<String> {
    let callers = origin::callers(allocation);
    let chain = |length| call_chain(callers[..length].iter().map(|index| &allocation[*index]));
    (1..=callers.len()).map(chain).collect()
}

/// A stack as the releases without Python frames had it, whose rules must still match.
fn without_python(stack: &[Location]) -> Vec<Location> {
    stack.iter().filter(|frame| !frame.is_python()).cloned().collect()
}

pub(super) struct Subject<'a> {
    finding: &'a Finding,
    /// The site, the launch of a kernel that holds it, and what earlier releases took for it.
    sites: Vec<String>,
    /// The allocation's innermost caller, its innermost two, and so on.
    chains: Vec<String>,
}

impl<'a> Subject<'a> {
    pub fn new(finding: &'a Finding) -> Self {
        let mut sites = vec![finding.site().map_or(NO_SITE.into(), Location::label)];
        sites.extend(user_site(finding.main_stack()).map(Location::label));
        let native = without_python(finding.main_stack());
        sites.extend(native_index(&native).map(|index| native[index].label()));
        sites.extend(system_site(finding.main_stack()).map(Location::label));
        sites.extend(finding.called.as_deref().map(Location::label));
        sites.dedup();
        let mut chains = chains_of(finding.allocation());
        if finding.allocation().iter().any(Location::is_python) {
            chains.extend(chains_of(&without_python(finding.allocation())));
        }
        Self { finding, sites, chains }
    }

    fn frames(&self) -> impl Iterator<Item = &Location> {
        self.finding.kernel_stack.iter().chain(self.finding.main_stack())
    }

    fn of_finding(&self, key: Key) -> Vec<&str> {
        let finding = self.finding;
        match key {
            Key::Kind => vec![KINDS[kinds::index_of(finding)].name],
            Key::Call => Vec::from_iter(finding.call.as_deref()),
            Key::Kernel => Vec::from_iter(finding.kernel.as_deref()),
            Key::Variable => Vec::from_iter(finding.object.as_ref().and_then(|object| object.name.as_deref())),
            Key::Site => self.sites.iter().map(String::as_str).collect(),
            Key::Allocated => self.chains.iter().map(String::as_str).collect(),
            Key::Function | Key::Module | Key::File => Vec::new(),
        }
    }

    /// Whatever any condition can match is a part of one of these.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let of_frames = self.frames().flat_map(|frame| Key::ALL.into_iter().filter_map(|key| of_frame(frame, key)));
        Key::ALL.into_iter().flat_map(|key| self.of_finding(key)).chain(of_frames)
    }

    /// The conditions on frames must all hold for one frame.
    pub fn meets(&self, conditions: &[Condition]) -> bool {
        let (on_frame, on_finding): (Vec<_>, Vec<_>) = conditions.iter().partition(|each| each.key.is_of_frame());
        let finding_meets = |each: &&Condition| self.of_finding(each.key).iter().any(|text| holds(each, text));
        let frame_meets =
            |frame| on_frame.iter().all(|each| of_frame(frame, each.key).is_some_and(|text| holds(each, text)));
        on_finding.iter().all(finding_meets) && (on_frame.is_empty() || self.frames().any(frame_meets))
    }
}

fn of_frame(frame: &Location, key: Key) -> Option<&str> {
    match key {
        Key::Function => frame.function.as_deref(),
        Key::Module => frame.module.as_deref(),
        Key::File => frame.file.as_deref(),
        _ => None,
    }
}

/// A pattern may leave out a path's first folders, and a function's parameters.
fn holds(condition: &Condition, text: &str) -> bool {
    let mut after_slashes = text.match_indices('/').map(|(slash, _)| &text[slash + 1..]);
    match condition.key {
        _ if condition.matches(text) => true,
        Key::Module | Key::File => after_slashes.any(|end| condition.matches(end)),
        Key::Call | Key::Kernel | Key::Site | Key::Function => condition.matches(without_parameters(text)),
        Key::Kind | Key::Variable | Key::Allocated => false,
    }
}
