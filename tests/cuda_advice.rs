//! What the reports of CUDA programs advise and warn of, which a case's header cannot say.

use crate::case_files::case::{Case, Device};
use crate::support::{FINDINGS_STATUS, Scratch, TRACES, finish, items, repository};

tests![
    guard_from_finds_the_store_past_a_pinned_block,
    a_pool_that_outlasts_unpool_is_mentioned,
    unpool_keeps_the_rest_of_the_environment,
    a_free_beside_an_unawaited_kernel_is_mentioned,
];

fn on_stand_in(name: &str) -> (Case, Scratch) {
    let case = Case::read(repository("tests/cuda/driver").join(name), Some(Device::StandIn)).unwrap();
    let scratch = case.scratch();
    (case, scratch)
}

fn guard_from_finds_the_store_past_a_pinned_block() {
    let (case, scratch) = on_stand_in("host-past-pinned.c");
    let run = |options| finish(&mut case.with_driver(scratch.run_command(options, &["./case"]))).exits(FINDINGS_STATUS);
    run(&[]).says("run again with --guard-from");
    std::fs::rename(scratch.path(TRACES), scratch.path("earlier")).unwrap();
    let guarded = run(&["--guard-from", "earlier"]).says("stored[200] = 0;");
    assert!(!guarded.stderr.contains("--guard-from"), "{guarded:?}");
    assert_eq!(items(&scratch.report()["findings"]).len(), 2);
}

fn a_pool_that_outlasts_unpool_is_mentioned() {
    let (case, scratch) = on_stand_in("clean-memory-accounts.c");
    // The name of the library that holds PyTorch's allocator.
    std::fs::rename(scratch.path("case"), scratch.path("libc10_cuda")).unwrap();
    let run = |options| finish(&mut case.with_driver(scratch.run_command(options, &["./libc10_cuda"]))).exits(0);
    run(&[]).says("--unpool gives each its own bounds");
    scratch.remove_traces();
    run(&["--unpool"]).says("PyTorch kept its pool in spite of --unpool");
}

fn unpool_keeps_the_rest_of_the_environment() {
    let scratch = Scratch::new();
    let mut command = scratch.preload_command(&["--unpool"], &["env", "ADDED=1", "env"]);
    let printed = finish(command.env("PYTORCH_CUDA_ALLOC_CONF", "backend:native,a:1").env("KEPT", "1")).exits(0).stdout;
    let is_watched = |line: &&str| ["PYTORCH", "KEPT", "ADDED"].iter().any(|name| line.starts_with(name));
    let mut lines: Vec<_> = printed.lines().filter(is_watched).collect();
    lines.sort_unstable();
    assert_eq!(lines, ["ADDED=1", "KEPT=1", "PYTORCH_CUDA_ALLOC_CONF=a:1,backend:cudaMallocAsync"]);
}

fn a_free_beside_an_unawaited_kernel_is_mentioned() {
    for (name, is_mentioned) in [("clean-frees-in-order.c", true), ("clean-pool-reuse.c", false)] {
        let (case, scratch) = on_stand_in(name);
        let done = finish(&mut case.with_driver(scratch.run_command(&[], &["./case"]))).exits(0);
        assert_eq!(done.stderr.contains("had not waited for a launch"), is_mentioned, "{done:?}");
    }
}
