//! `pytest --cutrace`, with Debian's pytest and the plugin from the checkout.

use std::path::Path;

use crate::support::needs::{self, Need};
use crate::support::{CUTRACE, Done, FINDINGS_STATUS, Scratch, finish, repository};

tests![
    each_finding_fails_its_own_test if has_pytest(),
    the_same_holds_under_xdist if has_pytest(),
    nothing_changes_without_the_option if has_pytest(),
    a_finding_outside_any_test_fails_the_session if has_pytest(),
    a_crashed_worker_has_its_finding_in_the_test if has_pytest(),
    a_script_that_calls_pytest_is_not_run_twice if has_pytest(),
];

const PYTHON: &str = "/usr/bin/python3";
const PYTEST: [&str; 6] = [PYTHON, "-m", "pytest", "-p", "pytest_cutrace", "-rfEp"];

fn has_pytest() -> Need {
    needs::tool(&[PYTHON, "-c", "import pytest, xdist"])
}

fn run(scratch: &Scratch, words: &[&str]) -> Done {
    let command = std::env::var("CUTRACE_TEST_COMMAND").unwrap_or_else(|_| CUTRACE.into());
    let path = format!("{}:/usr/bin:/bin", Path::new(&command).parent().unwrap().display());
    let mut command = scratch.command(words);
    command.env("PATH", path).env("PYTHONPATH", repository("python")).env("PYTHONDONTWRITEBYTECODE", "1");
    // A sampled guard page would stop the stores that are meant to be found later.
    finish(command.env("TMPDIR", scratch.path("")).env("CUTRACE_SAMPLING", "0"))
}

fn pytest(source: &str, options: &[&str]) -> Done {
    let scratch = Scratch::new();
    scratch.write("test_it.py", source);
    run(&scratch, &[&PYTEST, options].concat())
}

fn suite() -> String {
    std::fs::read_to_string(repository("tests/programs/suite_with_errors.py")).unwrap()
}

/// The lines of pytest's short summary that start with `verdict`, as the names of their tests.
fn tests_with<'a>(done: &'a Done, verdict: &str) -> Vec<&'a str> {
    let start = format!("{verdict} test_it.py::");
    let names = done.stdout.lines().filter_map(|line| line.strip_prefix(&start)?.split(' ').next());
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names
}

fn check_verdicts(done: Done) {
    let done = done.exits(1);
    let failed = ["test_child", "test_copy[1004]", "test_copy[1008]", "test_expected_failure", "test_store"];
    assert_eq!(tests_with(&done, "FAILED"), failed, "{done:?}");
    assert_eq!(tests_with(&done, "ERROR"), ["test_allocates"], "{done:?}");
    let passed = ["test_allocates", "test_copy[1000]", "test_copy[999]", "test_damages_anothers_block", "test_last"];
    assert_eq!(tests_with(&done, "PASSED"), passed, "{done:?}");
    assert!(!done.stderr.contains("error:"), "{done:?}");
    assert_eq!(done.stdout.matches("the sizes are those of the first time").count(), 1, "{done:?}");
    let done = done.says("ctypes.memmove(block, bytes(size), size)").says("came to light during test_it.py::test_dam");
    assert!(!done.stdout.contains("pluggy/") && !done.stdout.contains("_PyEval"), "{done:?}");
}

fn each_finding_fails_its_own_test() {
    check_verdicts(pytest(&suite(), &["--cutrace"]));
}

fn the_same_holds_under_xdist() {
    check_verdicts(pytest(&suite(), &["--cutrace", "-n", "2", "--dist", "loadfile"]));
}

fn nothing_changes_without_the_option() {
    let source = "import sys
def test_it():
    assert 'libcutrace' not in open('/proc/self/maps').read()
    assert [name for name in sys.modules if 'cutrace' in name] == ['pytest_cutrace']";
    assert_eq!(pytest(source, &[]).exits(0).stderr, "");
    pytest(source, &["--cutrace-options=--guard"]).exits(4).says("does nothing without --cutrace");
}

fn a_finding_outside_any_test_fails_the_session() {
    let source = "import ctypes
ctypes.memset(ctypes.create_string_buffer(1000), 0, 1001)
def test_it(): pass";
    pytest(source, &["--cutrace"]).exits(FINDINGS_STATUS).says("1 passed").says("error: memset writes 1,001 bytes");
}

fn a_crashed_worker_has_its_finding_in_the_test() {
    let source = "import ctypes\ndef test_it(): ctypes.c_int.from_address(8).value = 1";
    let done = pytest(source, &["--cutrace", "-n", "1", "--max-worker-restart", "0"]).exits(1);
    assert!(done.stdout.contains("null pointer in test_it") && !done.stderr.contains("null pointer"), "{done:?}");
    assert!(!done.stdout.contains("<string>"), "{done:?}");
}

fn a_script_that_calls_pytest_is_not_run_twice() {
    let scratch = Scratch::new();
    scratch.write("test_it.py", "def test_it(): pass");
    let script = [PYTHON, "-c", "import pytest; raise SystemExit(pytest.main(['-p', 'pytest_cutrace', '--cutrace']))"];
    run(&scratch, &script).exits(4).says("to be started by `cutrace run --`");
    run(&scratch, &[&[CUTRACE, "run", "--"], &script[..]].concat()).exits(0).says("1 passed");
}
