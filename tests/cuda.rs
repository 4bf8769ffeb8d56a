//! cutrace and Nsight Compute in one run, nested either way. The other CUDA tests are cases.

use std::process::Command;

use libtest_mimic::Trial;

use crate::case_files::case::Case;
use crate::case_files::verdict;
use crate::support::needs::{self, trial_if};
use crate::support::{Scratch, finish, inside, repository};

const NCU: [&str; 5] = ["ncu", "--clock-control", "none", "--metrics", "gpu__time_duration.sum"];

type Nesting = fn(&Scratch) -> Command;

pub fn trials() -> Vec<Trial> {
    let nestings: [(&str, Nesting); 3] = [
        ("ncu_inside_cutrace", |scratch| scratch.run_command(&[], &[&NCU[..], &["./case"]].concat())),
        ("cutrace_inside_ncu", |scratch| inside(scratch, &NCU, &scratch.run_command(&[], &["./case"]))),
        ("preload_inside_ncu", |scratch| inside(scratch, &NCU, &scratch.preload_command(&[], &["./case"]))),
    ];
    let need = || needs::gpu().and_then(|()| needs::tool(&["ncu", "--version"]));
    let trial = |(name, nesting)| trial_if(format!("profilers::{name}"), need, move || both_do_their_work(nesting));
    nestings.into_iter().map(|nesting| trial(nesting).with_kind("gpu")).collect()
}

fn both_do_their_work(nesting: Nesting) {
    let case = Case::read(repository("tests/cases/gpu/monte-carlo.cu"), None).unwrap();
    let scratch = case.scratch();
    let done = finish(&mut nesting(&scratch)).says("gpu__time_duration.sum");
    let profiled: Vec<_> = done.stdout.lines().filter_map(|line| line.strip_prefix("==PROF== Profiling \"")).collect();
    assert!(matches!(profiled[..], [kernel] if kernel.starts_with("product")), "{done:?}");
    verdict::check(&case, &scratch, &done);
}
