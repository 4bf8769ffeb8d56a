//! Makes two tests of each file in `cases/`: through `cutrace run`, and with a bare preload.
//! `cases/README.md` has the format of a case's header.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{FINDINGS_STATUS, HOST_FLAGS, Scratch, finish, items, repository, trial, works};

pub fn trials() -> Vec<Trial> {
    let list = |folder: &Path| folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let root = repository("tests/cases");
    let files: BTreeSet<_> =
        list(&root).flat_map(|folder| list(&folder)).filter(|file| compiler(file).is_some()).collect();
    assert!(!files.is_empty(), "{} holds no cases", root.display());
    let has_gpu = works(&["nvcc", "--version"]) && works(&["nvidia-smi", "-L"]);
    let both_ways = |file: &PathBuf| {
        [("run", false), ("preload", true)].map(|(way, is_preload)| {
            let name = format!("cases::{}::{way}", file.strip_prefix(&root).unwrap().display());
            let case = Case { path: file.clone(), text: std::fs::read_to_string(file).unwrap() };
            let needs_gpu = file.extension().is_some_and(|extension| extension == "cu");
            trial(name, move || case.check(is_preload)).with_ignored_flag(needs_gpu && !has_gpu)
        })
    };
    files.iter().flat_map(both_ways).collect()
}

fn compiler(file: &Path) -> Option<Vec<&'static str>> {
    match file.extension()?.to_str()? {
        "c" => Some([&["gcc"], &HOST_FLAGS[..]].concat()),
        "cpp" => Some([&["g++", "-std=c++17"], &HOST_FLAGS[..]].concat()),
        "cu" => Some(vec!["nvcc", "-arch=native", "-O1", "-g", "-w"]),
        _ => None,
    }
}

struct Case {
    path: PathBuf,
    text: String,
}

impl Case {
    fn header(&self, key: &str) -> Vec<&str> {
        self.text.lines().filter_map(|line| line.strip_prefix("// ")?.strip_prefix(key)?.strip_prefix(": ")).collect()
    }

    fn words(&self, key: &str) -> Vec<&str> {
        self.header(key).into_iter().flat_map(str::split_whitespace).collect()
    }

    fn build(&self, scratch: &Scratch, output: &[&str]) {
        let mut command = scratch.command(&compiler(&self.path).unwrap());
        finish(command.arg(&self.path).args(self.words("flags")).args(["-ldl", "-lm"]).args(output)).exits(0);
    }

    fn check(&self, is_preload: bool) {
        assert!(!self.header("expect").is_empty(), "the case has no `// expect:` line");
        let scratch = Scratch::new();
        if !self.header("plugin").is_empty() {
            self.build(&scratch, &["-DPLUGIN", "-shared", "-fPIC", "-o", "plugin.so"]);
        }
        self.build(&scratch, &["-o", "case"]);
        let launch = if is_preload { Scratch::preload } else { Scratch::run };
        let mut traced = launch(&scratch, &self.words("options"), &["./case"]);
        let is_clean = self.header("expect") == ["clean"];
        if is_clean {
            traced = traced.exits(0);
            assert_eq!(traced.stdout, scratch.exec(&["./case"]).exits(0).stdout);
        } else if !is_preload {
            traced = traced.exits(FINDINGS_STATUS);
        }
        for text in self.header("prints") {
            assert!(traced.stdout.contains(text), "it did not print {text:?}: {traced:?}");
        }
        scratch.cutrace(&["replay", "--verify", crate::support::TRACES]).exits(0);
        let report = scratch.report();
        assert!(!items(&report["processes"]).is_empty(), "no process was traced");
        let mut rest: Vec<_> = items(&report["findings"]).iter().collect();
        let messages: Vec<_> = rest.iter().map(|finding| finding["message"].to_string()).collect();
        for expected in self.header("expect").into_iter().filter(|_| !is_clean) {
            let pairs = || expected.split_whitespace().map(|pair| pair.split_once('=').unwrap());
            let place = rest.iter().position(|finding| pairs().all(|(key, wanted)| holds(finding, key, wanted)));
            self.check_marks(
                rest.remove(place.unwrap_or_else(|| panic!("no finding with {expected}; saw {messages:#?}"))),
            );
        }
        assert!(rest.iter().all(|finding| !is_clean && finding["kind"] == "crash"), "too many findings: {messages:#?}");
    }

    fn check_marks(&self, finding: &Value) {
        let object = &finding["object"];
        for (mark, stack) in
            [("here", &finding["stack"]), ("allocated", &object["allocated"]), ("freed", &object["freed"])]
        {
            let Some(index) = self.text.lines().position(|line| line.ends_with(&format!("// {mark}"))) else {
                continue;
            };
            let is_ours =
                |frame: &Value| Path::new(frame["file"].as_str().unwrap_or("")).file_name() == self.path.file_name();
            let found = items(stack).iter().any(|frame| is_ours(frame) && frame["line"] == index + 1);
            assert!(found, "line {}, marked '{mark}', is not in its stack: {stack:#}", index + 1);
        }
    }
}

fn holds(finding: &Value, key: &str, wanted: &str) -> bool {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    match key {
        "cycle" => {
            items(&finding[key]).iter().map(text).collect::<BTreeSet<_>>()
                == wanted.split(',').map(Into::into).collect()
        }
        "source" => text(&finding[key]).starts_with(wanted),
        "kernel" => text(&finding[key]).split('(').next() == Some(wanted),
        "region" | "name" => text(&finding["object"][key]) == wanted,
        "object" => text(&finding["object"]["size"]) == wanted,
        _ => text(&finding[key]) == wanted,
    }
}
