//! Python's frames, under each release of CPython that the library reads.

use std::collections::BTreeMap;
use std::path::PathBuf;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::case_files::case::Case;
use crate::case_files::verdict;
use crate::support::needs::{Condition, trial_if};
use crate::support::{FINDINGS_STATUS, Scratch, TRACES, items, repository, works};

const RELEASES: [&str; 6] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"];
/// Debian's, which comes with a static library.
const SYSTEM_CONFIG: &str = "/usr/bin/python3-config";

/// A name, and a function that takes the interpreter's path.
type Test = (&'static str, fn(&str));

const TESTS: [Test; 5] = [
    ("the_cases_pass", the_cases_pass),
    ("each_stack_is_the_interpreters_own", each_stack_is_the_interpreters_own),
    ("frames_stand_in_call_order", frames_stand_in_call_order),
    ("a_loaded_and_unloaded_interpreter_is_read", a_loaded_and_unloaded_interpreter_is_read),
    ("the_pool_is_mentioned_where_it_hides_something", the_pool_is_mentioned_where_it_hides_something),
];

/// These do not depend on the release.
const TESTS_OF_ONE: [Test; 11] = [
    ("a_local_beyond_python_frames_has_its_bounds", a_local_beyond_python_frames_has_its_bounds),
    ("every_output_names_the_script", every_output_names_the_script),
    ("a_finding_without_a_trace_has_its_line", a_finding_without_a_trace_has_its_line),
    ("damaged_frames_give_native_stacks", damaged_frames_give_native_stacks),
    ("an_unknown_release_gives_native_stacks", an_unknown_release_gives_native_stacks),
    ("a_flag_gives_native_stacks", a_flag_gives_native_stacks),
    ("imports_leave_guards_for_an_extension", imports_leave_guards_for_an_extension),
    ("unpool_empties_numpys_cache", unpool_empties_numpys_cache),
    ("an_import_cannot_use_up_the_stack_ids", an_import_cannot_use_up_the_stack_ids),
    ("an_imports_python_lines_cannot_use_up_the_stack_ids", an_imports_python_lines_cannot_use_up_the_stack_ids),
    ("a_stack_that_starts_like_an_imports_is_whole", a_stack_that_starts_like_an_imports_is_whole),
];

/// The release from the folder that `.ci/run` fills, or else from the path.
fn interpreter(release: &str) -> String {
    let folder =
        std::env::var_os("CUTRACE_TEST_PYTHONS").map_or_else(|| repository("target/ci-pythons"), PathBuf::from);
    let name = format!("python{release}");
    let path = folder.join(release).join("bin").join(&name);
    if path.exists() { path.to_str().unwrap().into() } else { name }
}

pub fn trials() -> Vec<Trial> {
    let trial = |release: &'static str, (name, test): Test| {
        let (script, extra) = if name.contains("numpy") { ("import numpy", " with numpy") } else { ("", "") };
        let need = move || works(&[&interpreter(release), "-c", script]).into_need(&format!("Python {release}{extra}"));
        trial_if(format!("python::{release}::{name}"), need, move || test(&interpreter(release)))
    };
    let of_each = RELEASES.into_iter().flat_map(|release| TESTS.map(|test| trial(release, test)));
    let linked_in = trial_if(
        "python::an_interpreter_that_is_linked_in_is_read".into(),
        || works(&[SYSTEM_CONFIG, "--includes"]).into_need(SYSTEM_CONFIG),
        an_interpreter_that_is_linked_in_is_read,
    );
    of_each.chain(TESTS_OF_ONE.map(|test| trial(RELEASES[3], test))).chain([linked_in]).collect()
}

fn is_python(frame: &&Value) -> bool {
    frame["language"] == "python"
}

fn caveats(scratch: &Scratch) -> String {
    Value::from_iter(
        items(&scratch.report()["processes"]).iter().flat_map(|process| items(&process["caveats"])).cloned(),
    )
    .to_string()
}

/// The stacks of the allocations of 700,000 bytes and a little more, by size.
fn probes(scratch: &Scratch) -> Vec<(u64, Value)> {
    let events = scratch.replay(&["--size", "700000..709999", "--stacks", TRACES], "event");
    let allocations =
        events.into_iter().filter(|event| event["operation"] != "free" && !items(&event["stack"]).is_empty());
    let allocations = allocations.filter(|event| event["call"].as_str().unwrap().ends_with("alloc"));
    allocations.map(|event| (event["size"].as_u64().unwrap(), event["stack"].clone())).collect()
}

/// A daemon thread that lets go of the GIL, or asks for it, may read an interpreter that has been freed meanwhile.
const CPYTHONS_OWN_RACE: &str = "kind=use-after-free site=drop_gil\nkind=use-after-free site=take_gil";

fn the_cases_pass(python: &str) {
    for entry in repository("tests/cases/python").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let (case, scratch) = (Case::read(path.clone(), None).unwrap(), Scratch::new());
        scratch.write("cpython.supp", CPYTHONS_OWN_RACE);
        let options = [&case.words("options")[..], &["--suppress", "cpython.supp"]].concat();
        let traced = scratch.run(&options, &[python, "-S", path.to_str().unwrap()]);
        verdict::check(&case, &scratch, &traced.exits(if case.is_clean() { 0 } else { FINDINGS_STATUS }));
    }
}

fn each_stack_is_the_interpreters_own(python: &str) {
    let (scratch, script) = (Scratch::new(), repository("tests/python/every_frame.py"));
    let printed = scratch.run(&["--record", "allocations"], &[python, "-S", script.to_str().unwrap()]).exits(0).stdout;
    let recorded: BTreeMap<_, _> = probes(&scratch).into_iter().collect();
    assert!(recorded.len() > 400 && recorded.len() == printed.lines().count(), "{} probes", recorded.len());
    for expected in printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let frames = items(&recorded[&expected["size"].as_u64().unwrap()]).iter().filter(is_python);
        let found: Value = frames.map(|frame| json!([frame["function"], frame["file"], frame["line"]])).collect();
        assert_eq!(found, expected["stack"]);
    }
    assert!(!caveats(&scratch).contains("native frames only"));
}

fn frames_stand_in_call_order(python: &str) {
    let scratch = Scratch::new();
    let source = "void inner_c(void) { free(malloc(700000)); }\nvoid outer_c(void (*back)(void)) { back(); }";
    scratch.compile("gcc", "calls.c", source, &["-shared", "-fPIC"]);
    let script = "import ctypes
calls = ctypes.CDLL('./calls')
def inner(): calls.inner_c()
def middle(): inner()
def outer(): calls.outer_c(ctypes.CFUNCTYPE(None)(middle))
outer()";
    scratch.run(&[], &[python, "-S", "-c", script]).exits(0);
    let (_, stack) = &probes(&scratch)[0];
    let names = items(stack).iter().filter_map(|frame| frame["function"].as_str());
    let expected = ["inner_c", "inner", "middle", "outer_c", "outer", "<module>"];
    assert_eq!(names.filter(|name| expected.contains(name)).collect::<Vec<_>>(), expected);
    assert!(!is_python(&items(stack).last().unwrap()), "the script stands above `main`: {stack:#}");
}

fn a_loaded_and_unloaded_interpreter_is_read(python: &str) {
    let scratch =
        Scratch::with_app(&std::fs::read_to_string(repository("tests/python/embedding.c")).unwrap(), &["-ldl"]);
    let ask = "import sys, sysconfig as s; print(s.get_config_var('LIBDIR') + '/libpython%d.%d.so.1.0' % sys.version_info[:2])";
    let library = scratch.exec(&[python, "-c", ask]).exits(0).stdout;
    scratch.run(&[], &["./app", library.trim()]).exits(0);
    let line = |(_, stack): &(u64, Value)| items(stack).iter().find(is_python).map(|frame| frame["line"].clone());
    assert_eq!(probes(&scratch).iter().map(line).collect::<Vec<_>>(), [Some(json!(1)), Some(json!(3))]);
}

fn an_interpreter_that_is_linked_in_is_read() {
    let scratch = Scratch::new();
    let folder = scratch.exec(&[SYSTEM_CONFIG, "--configdir"]).exits(0).stdout;
    let flags = scratch.exec(&[SYSTEM_CONFIG, "--embed", "--libs"]).exits(0).stdout;
    let library = format!("{}/lib{}.a", folder.trim(), &flags.split_whitespace().next().unwrap()[2..]);
    let source =
        "int Py_BytesMain(int, char **);\nint main(int count, char **words) { return Py_BytesMain(count, words); }";
    scratch.compile("gcc", "app.c", source, &[&library, "-no-pie", "-lm", "-lexpat", "-lz"]);
    let program = ["env", "PYTHONHOME=/usr", "./app", "-S", "-c", "\nbytearray(700000)"];
    scratch.run(&[], &program).exits(0);
    assert_eq!(items(&probes(&scratch)[0].1).iter().find(is_python).unwrap()["line"], 2);

    scratch.remove_traces();
    scratch.exec(&["strip", "app"]).exits(0);
    scratch.run(&[], &program).exits(0).says("app has Python linked in and its symbols stripped");
}

fn the_pool_is_mentioned_where_it_hides_something(python: &str) {
    let said = |options: &[&str], flag: &str, script: &str| {
        let scratch = Scratch::new();
        scratch.run(options, &[python, flag, "-c", script]).exits(0);
        caveats(&scratch)
    };
    assert_eq!(said(&[], "-S", "import math, json"), "[]");
    assert!(said(&[], "-S", "import ctypes").contains("--unpool gives each its own bounds"));
    assert_eq!(said(&["--unpool"], "-S", "import ctypes"), "[]");
    assert!(said(&["--unpool"], "-SE", "import ctypes").contains("in spite of --unpool"));
}

fn a_local_beyond_python_frames_has_its_bounds(python: &str) {
    let scratch = Scratch::new();
    let source = "void lend(void (*fill)(char *)) { char first[24], second[24]; fill(first); fill(second); }";
    scratch.compile("gcc", "lend.c", source, &["-shared", "-fPIC", "-O0"]);
    let script = "import ctypes
fill = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda buffer: ctypes.memset(buffer, 0, 25))
ctypes.CDLL('./lend').lend(fill)";
    scratch.run(&[], &[python, "-S", "-c", script]).exits(FINDINGS_STATUS);
    let report = scratch.report();
    let objects: Vec<_> = items(&report["findings"]).iter().map(|finding| &finding["object"]).collect();
    assert!(objects.iter().any(|object| object["name"] == "first" && object["size"] == 24), "{report:#}");
}

const SCRIPT: &str = "import ctypes, sys
def load(): return ctypes.create_string_buffer(int(sys.argv[1]))
kept = load()
exec('ctypes.memset(kept, 0, len(kept) + 1)')";

fn every_output_names_the_script(python: &str) {
    let scratch = Scratch::new();
    scratch.write("job.py", SCRIPT);
    scratch.run(&[], &[python, "-S", "job.py", "9000000"]).exits(FINDINGS_STATUS).says("job.py:2");
    scratch.cutrace(&["stats", TRACES]).says("job.py:2");
    scratch.cutrace(&["export", "--format", "folded", "-o", "folded", TRACES]).exits(0);
    let folded = std::fs::read_to_string(scratch.path("folded")).unwrap();
    let largest = folded.lines().find(|line| line.ends_with(" 9000000")).unwrap();
    assert!(largest.contains(";<module> (job.py:3);") && largest.contains(";load (job.py:2);"), "{largest}");

    let sarif = scratch.cutrace(&["report", "--format", "sarif", TRACES]);
    assert!(!sarif.stdout.contains("%3C"), "a location names no file: {}", sarif.stdout);
    let place = &sarif.json()["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(json!([place["artifactLocation"]["uri"], place["region"]["startLine"]]), json!(["job.py", 4]));

    scratch.write("rules", scratch.cutrace(&["report", "--format", "suppressions", TRACES]).says("load").stdout);
    scratch.cutrace(&["report", "--suppress", "rules", TRACES]).exits(0);

    assert!(!scratch.cutrace(&["report", TRACES]).stdout.contains("has changed"));
    scratch.exec(&["touch", "--date=+1 hour", "job.py"]).exits(0);
    scratch.cutrace(&["report", TRACES]).says("(this file has changed since the program started)");

    // The same function is the same stack, on whichever line.
    std::fs::rename(scratch.path(TRACES), scratch.path("before")).unwrap();
    scratch.write("job.py", format!("\n{SCRIPT}"));
    scratch.run(&[], &[python, "-S", "job.py", "18000000"]).exits(FINDINGS_STATUS);
    scratch.cutrace(&["diff", "before", TRACES]).exits(0).says("(+100.0%)\n      load in job.py\n");
}

fn a_finding_without_a_trace_has_its_line(python: &str) {
    let scratch = Scratch::new();
    scratch.write("job.py", format!("import os\nos.system('rm {TRACES}/*.cutrace')\n{SCRIPT}"));
    scratch.run(&[], &[python, "-S", "job.py", "900"]).exits(FINDINGS_STATUS).says("job.py:4");
}

fn damaged_frames_give_native_stacks(python: &str) {
    let scratch = Scratch::new();
    // In 3.12, the state's eighth word leads to the current frame, whose second word is its caller.
    let source = "void ****PyGILState_GetThisThreadState(void);
void damage(void) {
  void **frame = *PyGILState_GetThisThreadState()[7], *caller = frame[1];
  for (long bad = 8; bad > 0; bad <<= 11) { frame[1] = (void *)bad; free(malloc(700000)); }
  frame[1] = caller;
}";
    scratch.compile("gcc", "damage.c", source, &["-shared", "-fPIC", "-fwrapv"]);
    scratch.run(&[], &[python, "-S", "-c", "import ctypes; ctypes.CDLL('./damage').damage()"]).exits(0);
    let stacks = probes(&scratch);
    assert!(stacks.len() == 6 && stacks.iter().all(|(_, stack)| !items(stack).iter().any(|frame| is_python(&frame))));
    assert_eq!(caveats(&scratch).matches("Python's frames could not be read").count(), 1);
}

fn an_unknown_release_gives_native_stacks(_: &str) {
    let source = "const unsigned long Py_Version = 0x036300f0;
void PyEval_EvalCode(void) { free(malloc(700000)); free(malloc(700001)); }
int main(void) { PyEval_EvalCode(); }";
    let scratch = Scratch::with_app(source, &["-rdynamic"]);
    scratch.run(&[], &["./app"]).exits(0);
    assert_eq!(probes(&scratch)[0].1[0]["function"], "PyEval_EvalCode");
    assert_eq!(caveats(&scratch).matches("app is not a 64-bit release of CPython 3.9 to 3.14").count(), 1);
}

fn a_flag_gives_native_stacks(python: &str) {
    let scratch = Scratch::new();
    let done = scratch.run(&["--no-python-frames"], &[python, "-S", "-c", SCRIPT, "9000"]).exits(FINDINGS_STATUS);
    done.says("is left alone under --no-python-frames, so its stacks have native frames only");
    assert!(!items(&scratch.report()["findings"][0]["stack"]).iter().any(|frame| is_python(&frame)));
}

/// The library keeps blocks from 2,000 callers when it is loaded.
fn imports_leave_guards_for_an_extension(python: &str) {
    let source = "#define TEN(code) code code code code code code code code code code
        void *volatile kept;
        __attribute__((constructor)) void keep(void) { TEN(TEN(TEN(kept = malloc(8); kept = malloc(8); usleep(1000);))) }
        void peek(void) { volatile int *block = malloc(40); free((void *)block); block[3]; }";
    let scratch = Scratch::new();
    scratch.compile("gcc", "large.c", source, &["-shared", "-fPIC"]);
    let done =
        scratch.run(&["--sampling", "50"], &[python, "-S", "-c", "import ctypes; ctypes.CDLL('./large').peek()"]);
    done.exits(FINDINGS_STATUS).says("freed 40-byte heap block");
}

fn unpool_empties_numpys_cache(python: &str) {
    let script = "import ctypes, numpy
address = numpy.zeros(10).ctypes.data
ctypes.memset(address, 0, 80)";
    let scratch = Scratch::new();
    let done = scratch.run(&["--unpool", "--record", "findings"], &[python, "-c", script]);
    done.exits(FINDINGS_STATUS).says("memset writes 80 bytes into a freed 80-byte heap block");
}

/// Its constructor takes 4,096 paths, each of which goes on for 60 frames.
const HUGE_LIBRARY: &str = "void descend(int depth) { if (depth) descend(depth - 1); else free(malloc(9)); }
void branch(int depth) { if (depth) { branch(depth - 1); branch(depth - 1); } else descend(60); }
void probe(int size) { free(malloc(size)); }
static char *bottom;
void deep(void (*back)(void)) { char here, *volatile gap = __builtin_alloca(&here - bottom); back(); }
void left(void (*back)(void)) { deep(back); }
void right(void (*back)(void)) { deep(back); }
__attribute__((constructor)) void start(void) { char here; bottom = &here - 200000; branch(12); probe(700000); }";

fn an_import_cannot_use_up_the_stack_ids(python: &str) {
    let scratch = Scratch::new();
    scratch.compile("gcc", "huge.c", HUGE_LIBRARY, &["-shared", "-fPIC", "-O0"]);
    scratch.run(&[], &[python, "-S", "-c", "import ctypes\nhuge = ctypes.CDLL('./huge')\nhuge.probe(700001)"]).exits(0);
    let shape = |(_, stack): &(u64, Value)| {
        let (python, native): (Vec<_>, Vec<_>) = items(stack).iter().partition(is_python);
        let is_short = native.iter().filter(|frame| frame["inlined"] == false).count() <= 4;
        (python.last().unwrap()["line"].clone(), native[0]["function"].clone(), is_short)
    };
    let shapes: Vec<_> = probes(&scratch).iter().map(shape).collect();
    assert_eq!(shapes, [(json!(2), json!("probe"), true), (json!(3), json!("probe"), false)]);
}

fn an_imports_python_lines_cannot_use_up_the_stack_ids(python: &str) {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("site-packages")).unwrap();
    // 32,768 paths, each of which goes on for 70 frames.
    let module = "def descend(depth): return descend(depth - 1) if depth else bytes(1000)
def branch(depth):
    if not depth: return descend(70)
    branch(depth - 1)
    branch(depth - 1)
branch(15)
bytes(700000)";
    scratch.write("site-packages/installed.py", module);
    scratch.write("job.py", "import sys; sys.path.append('./site-packages')\nimport installed\nbytes(701000)");
    let done = scratch.run(&[], &[python, "-S", "job.py"]).exits(0);
    assert!(!done.stderr.contains("millions of different stacks"), "{done:?}");
    let lines = |(_, stack): &(u64, Value)| {
        items(stack).iter().filter(is_python).map(|frame| frame["line"].clone()).collect::<Value>()
    };
    assert_eq!(probes(&scratch).iter().map(lines).collect::<Vec<_>>(), [json!([2]), json!([3])]);
}

/// `deep` calls back at one stack pointer, so the innermost frames are the same inside the import and after it.
fn a_stack_that_starts_like_an_imports_is_whole(python: &str) {
    let scratch = Scratch::new();
    scratch.compile("gcc", "huge.c", HUGE_LIBRARY, &["-shared", "-fPIC", "-O0"]);
    std::fs::create_dir(scratch.path("site-packages")).unwrap();
    let module = "import ctypes
huge, sizes = ctypes.CDLL('./huge'), iter(range(700001, 700099))
huge.branch(8)
back = ctypes.CFUNCTYPE(None)(lambda: huge.probe(next(sizes)))
for call in huge.left, huge.right: call(back)";
    scratch.write("site-packages/installed.py", module);
    let script = "import sys; sys.path.append('./site-packages'); from installed import *
for call in [huge.left, huge.right] * 3: call(back)";
    scratch.run(&[], &[python, "-S", "-c", script]).exits(0);
    let caller = |(_, stack): &(u64, Value)| {
        ["left", "right"].into_iter().find(|name| items(stack).iter().any(|frame| frame["function"] == *name))
    };
    let callers: Vec<_> = probes(&scratch).iter().map(caller).collect();
    assert_eq!(callers, [&[None; 3][..], &[Some("left"), Some("right")].repeat(3)].concat());
}
