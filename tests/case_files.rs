//! Makes tests of each file in `cases/` and of the driver's cases in `cuda/`: one for each way to run it.
//! `cases/README.md` has the format of a case's header.

pub mod case;
pub mod verdict;
mod ways;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use libtest_mimic::Trial;

use self::case::{Case, Device};
use self::ways::Way;
use crate::support::needs::trial_if;
use crate::support::repository;

pub fn trials() -> Vec<Trial> {
    let root = std::env::var_os("CUTRACE_TEST_CASES").map_or_else(|| repository("tests/cases"), PathBuf::from);
    let folders = entries(&root).into_iter().filter(|entry| entry.is_dir());
    let mut cases: Vec<_> = folders.flat_map(|folder| cases_in("cases", &folder, None)).collect();
    assert!(!cases.is_empty(), "{} holds no folder of cases", root.display());
    let for_32_bits = |(name, case): &(String, Arc<Case>)| {
        Some((name.replacen("cases", "cases_32", 1), Arc::new(case.for_32_bits()?)))
    };
    let cases_32: Vec<_> = cases.iter().filter_map(for_32_bits).collect();
    cases.retain(|(_, case)| case.folder_name() != "i386");
    cases.extend(cases_32);
    for folder in ["tests/cuda/driver", "tests/cuda/nvcc"] {
        cases.extend(cases_in("cases", &repository(folder), Some(Device::Gpu)));
    }
    for folder in ["tests/cuda/driver", "tests/cuda/stand-in/cases"] {
        cases.extend(cases_in("stand_in", &repository(folder), Some(Device::StandIn)));
    }
    // One way after the other, so that no thread waits while another builds the same case.
    let mut trials = Vec::new();
    for way in Way::ALL {
        trials.extend(cases.iter().filter(|(_, case)| way.suits(case)).map(|(name, case)| trial(name, case, way)));
    }
    trials
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let listing = folder.read_dir().unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut entries: Vec<_> = listing.map(|entry| std::path::absolute(entry.unwrap().path()).unwrap()).collect();
    entries.sort();
    entries
}

/// Each case with its tests' name. Without a `device`, the case's text decides.
fn cases_in(group: &str, folder: &Path, device: Option<Device>) -> Vec<(String, Arc<Case>)> {
    let cases = entries(folder).into_iter().filter_map(|file| Case::read(file, device));
    cases.map(|case| (format!("{group}::{}/{}", case.folder_name(), case.file_name()), Arc::new(case))).collect()
}

fn trial(name: &str, case: &Arc<Case>, way: Way) -> Trial {
    let kind = if case.device == Device::Gpu { "gpu" } else { "" };
    let (asked, checked) = (Arc::clone(case), Arc::clone(case));
    let need = move || asked.need().and_then(|()| way.need());
    trial_if(format!("{name}::{}", way.name()), need, move || way.check(&checked)).with_kind(kind)
}
