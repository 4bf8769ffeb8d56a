//! How much of the kernels' work ran in checked copies.

use std::collections::{BTreeMap, BTreeSet};

use cutrace_format::extension::{Extension, Tally};
use serde_json::{Value, json};

use super::Report;
use crate::symbols::{demangle, without_parameters};
use crate::text::{counted, cut_to, grouped};
use crate::trace::Trace;

const MOST_NAMES: usize = 3;
const MOST_LETTERS: usize = 60;
const PTX_ADVICE: &str = "To check your own, build them with -lineinfo, or with -arch=sm_90 or the like in place of \
    -arch=native; for CuPy, empty its cache; for Numba, give @cuda.jit a signature and lto=False";

#[derive(Debug, Clone, Copy, Default)]
struct Accesses {
    all: u64,
    traced: u64,
    unchecked: u64,
}

#[derive(Debug, Clone)]
enum Checking {
    Twin(Accesses),
    Original { lacks_ptx: bool, reason: String },
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Coverage {
    /// By mangled name.
    kernels: BTreeMap<Vec<u8>, Checking>,
    /// The kernels that a framework or NVIDIA ships. No user can rebuild those, so they get no warning.
    vendors: BTreeSet<Vec<u8>>,
    has_pooled_tensors: bool,
    launches: u64,
    checked_launches: u64,
    graph_launches: u64,
    checked_graph_launches: u64,
}

impl Coverage {
    pub fn of(trace: &Trace) -> Self {
        let count = |tally| trace.records().tallies.get(&tally).copied().unwrap_or(0);
        let mut coverage = Self {
            kernels: BTreeMap::new(),
            vendors: BTreeSet::new(),
            has_pooled_tensors: trace.records().pool_stacks().next().is_some(),
            launches: count(Tally::Launches),
            checked_launches: count(Tally::CheckedLaunches),
            graph_launches: count(Tally::GraphLaunches),
            checked_graph_launches: count(Tally::CheckedGraphLaunches),
        };
        for extension in &trace.records().extensions {
            let (kernel, checking) = match *extension {
                Extension::Twin { kernel, accesses, traced, unchecked } => {
                    let [all, traced, unchecked] = [accesses, traced, unchecked].map(u64::from);
                    (kernel, Checking::Twin(Accesses { all, traced, unchecked }))
                }
                Extension::NoTwin { kernel, lacks_ptx, ref reason } => {
                    (kernel, Checking::Original { lacks_ptx, reason: reason.clone() })
                }
                Extension::VendorsKernel(kernel) => {
                    coverage.vendors.extend(trace.kernel_name(kernel).map(Vec::from));
                    continue;
                }
                _ => continue,
            };
            coverage.note(trace.kernel_name(kernel).unwrap_or_default(), checking);
        }
        coverage
    }

    /// All the processes together. A kernel counts as checked if any of them checked it.
    pub fn total(report: &Report) -> Self {
        let mut total = Self {
            kernels: BTreeMap::new(),
            vendors: report.processes.iter().flat_map(|process| &process.coverage.vendors).cloned().collect(),
            has_pooled_tensors: report.processes.iter().any(|process| process.coverage.has_pooled_tensors),
            launches: report.total(|process| process.coverage.launches),
            checked_launches: report.total(|process| process.coverage.checked_launches),
            graph_launches: report.total(|process| process.coverage.graph_launches),
            checked_graph_launches: report.total(|process| process.coverage.checked_graph_launches),
        };
        for (name, checking) in report.processes.iter().flat_map(|process| &process.coverage.kernels) {
            total.note(name, checking.clone());
        }
        total
    }

    fn note(&mut self, name: &[u8], checking: Checking) {
        if !matches!(self.kernels.get(name), Some(Checking::Twin(_))) {
            self.kernels.insert(name.into(), checking);
        }
    }

    fn is_empty(&self) -> bool {
        self.kernels.is_empty() && self.launches == 0 && self.graph_launches == 0
    }

    fn twins(&self) -> impl Iterator<Item = Accesses> {
        self.kernels
            .values()
            .filter_map(|each| if let Checking::Twin(accesses) = each { Some(*accesses) } else { None })
    }

    fn accesses(&self) -> Accesses {
        let sum = |count: fn(Accesses) -> u64| self.twins().map(count).sum();
        Accesses { all: sum(|each| each.all), traced: sum(|each| each.traced), unchecked: sum(|each| each.unchecked) }
    }

    /// Each kernel that never had a twin, whether it lacks PTX, and the reason.
    fn originals(&self) -> impl Iterator<Item = (&[u8], bool, &str)> {
        self.kernels.iter().filter_map(|(name, checking)| match checking {
            Checking::Original { lacks_ptx, reason } => Some((&name[..], *lacks_ptx, reason.as_str())),
            Checking::Twin(_) => None,
        })
    }

    /// The sentence that says how much was checked, if any kernel ran.
    pub fn summary(&self) -> Option<String> {
        if self.is_empty() {
            return None;
        }
        let counts = [
            (self.twins().count() as u64, self.kernels.len() as u64, "kernel"),
            (self.checked_launches, self.launches, "launch"),
            (self.checked_graph_launches, self.graph_launches, "graph launch"),
        ];
        let counts = counts.into_iter().filter(|(_, whole, _)| *whole > 0);
        let parts: Vec<_> =
            counts.map(|(part, whole, noun)| format!("{} of {}", grouped(part), counted(whole, noun))).collect();
        let mut sentence = format!("loads and stores were checked in {}", parts.join(" and in "));
        let Accesses { all, traced, unchecked } = self.accesses();
        if let Some(percent) = (100 * traced).checked_div(all) {
            sentence += &format!("; {} in them, {percent}% traced to an object", counted(all, "access"));
        }
        if unchecked > 0 {
            sentence += &format!(", {} unchecked", grouped(unchecked));
        }
        let has_unchecked_graphs = self.graph_launches > 0 && self.checked_graph_launches == 0;
        let was_sampled = self.checked_launches < self.launches;
        if (was_sampled || has_unchecked_graphs) && self.originals().count() == 0 {
            sentence += "; --check-launches all checks more";
        }
        let vendors = self.originals().filter(|(name, ..)| self.vendors.contains(*name)).count() as u64;
        if vendors > 0 {
            sentence += &format!(
                "; only faults and stores next to a block show in {} of PyTorch's or NVIDIA's own",
                counted(vendors, "kernel")
            );
        }
        if self.has_pooled_tensors {
            sentence += "; tensors have the pool's rounded bounds and no zones, which --unpool mends";
        }
        Some(sentence)
    }

    /// One sentence for each reason why kernels had no twin.
    pub fn warnings(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<Option<&str>, Vec<&[u8]>>::new();
        for (name, lacks_ptx, reason) in self.originals().filter(|(name, ..)| !self.vendors.contains(*name)) {
            by_reason.entry(Some(reason).filter(|_| !lacks_ptx)).or_default().push(name);
        }
        let sentence = |(reason, names): (Option<&str>, Vec<&[u8]>)| {
            let start = format!(
                "only stores next to a block were checked in {} ({})",
                counted(names.len() as u64, "kernel"),
                some_of(&names)
            );
            match reason {
                Some(reason) => format!("{start}, because {reason}"),
                None => format!("{start}, for lack of PTX. {PTX_ADVICE}"),
            }
        };
        by_reason.into_iter().map(sentence).collect()
    }

    pub fn json(&self) -> Option<Value> {
        if self.is_empty() {
            return None;
        }
        let unchecked = |(name, _, reason): (&[u8], bool, &str)| json!({"kernel": demangle(name), "reason": reason});
        let accesses = self.accesses();
        Some(json!({
            "count": self.kernels.len(),
            "checked": self.twins().count(),
            "without_ptx": self.originals().filter(|(_, lacks_ptx, _)| *lacks_ptx).count(),
            "unchecked": self.originals().map(unchecked).collect::<Value>(),
            "launches": self.launches,
            "launches_checked": self.checked_launches,
            "graph_launches": self.graph_launches,
            "graph_launches_checked": self.checked_graph_launches,
            "accesses": accesses.all,
            "accesses_traced": accesses.traced,
            "accesses_unchecked": accesses.unchecked,
        }))
    }
}

/// The shortest names, which tend to be the user's own kernels.
fn some_of(names: &[&[u8]]) -> String {
    let mut names = names.to_vec();
    names.sort_by_key(|name| name.len());
    let brief = |name: &&[u8]| cut_to(MOST_LETTERS, without_parameters(&demangle(name)));
    let shown: BTreeSet<_> = names.iter().take(MOST_NAMES).map(brief).collect();
    Vec::from_iter(shown).join(", ") + if names.len() > MOST_NAMES { ", ..." } else { "" }
}
