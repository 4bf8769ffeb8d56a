//! SARIF within what GitHub's code scanning documents.

use serde_json::Value;

use crate::support::{Scratch, TRACES, items};

tests![
    what_is_required_is_there,
    a_finding_without_a_stack_has_a_file,
    a_suppressed_finding_is_no_result,
    fingerprints_differ_and_outlast_an_edit,
];

const TWO_BUGS: &str =
    "__attribute__((noinline)) char *get(int size) { char *block = malloc(size); if (!block) abort(); return block; }
    int main(void) {
      ((volatile char *)get(4))[4] = 1;
      ((volatile char *)get(5))[5] = 1;
    }";

fn sarif_run(scratch: &Scratch, options: &[&str]) -> Value {
    scratch.cutrace(&[&["report", "--format", "sarif", TRACES], options].concat()).json()["runs"][0].take()
}

fn file_and_line(location: &Value) -> (&str, u64) {
    let physical = &location["physicalLocation"];
    (physical["artifactLocation"]["uri"].as_str().unwrap(), physical["region"]["startLine"].as_u64().unwrap())
}

fn what_is_required_is_there() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("build")).unwrap();
    scratch.compile("gcc", "build/../app.c", TWO_BUGS, &[]);
    scratch.run(&[], &["./app"]);
    let run = sarif_run(&scratch, &[]);
    for rule in items(&run["tool"]["driver"]["rules"]) {
        for field in ["shortDescription", "fullDescription", "help"] {
            assert!((1..=1000).contains(&rule[field]["text"].as_str().unwrap().len()), "{rule}");
        }
    }
    let mut lines = Vec::new();
    for result in items(&run["results"]) {
        assert_eq!(run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"], "overflow");
        assert!(result["message"]["text"].as_str().unwrap().contains("[allocated here](1)"));
        assert_eq!(result["relatedLocations"][0]["id"], 1);
        let steps = items(&result["codeFlows"][0]["threadFlows"][0]["locations"]);
        assert_eq!(file_and_line(&steps.last().unwrap()["location"]), ("app.c", 1));
        lines.push(file_and_line(&result["locations"][0]));
    }
    lines.sort();
    assert_eq!(lines, [("app.c", 3), ("app.c", 4)]);
}

fn a_finding_without_a_stack_has_a_file() {
    let source = r#"int main(void) { __asm__ volatile("push $0; push $0x4141; ret"); }"#;
    let scratch = Scratch::with_app(source, &["-s"]);
    scratch.run(&[], &["./app"]);
    assert_eq!(file_and_line(&sarif_run(&scratch, &[])["results"][0]["locations"][0]), ("app", 1));
}

fn a_suppressed_finding_is_no_result() {
    let scratch = Scratch::with_app(TWO_BUGS, &[]);
    scratch.run(&[], &["./app"]);
    scratch.write("rules", "site=get");
    let run = sarif_run(&scratch, &["--suppress", "rules"]);
    assert_eq!(run["results"], Value::Array(Vec::new()));
    assert!(run["invocations"][0]["toolExecutionNotifications"].to_string().contains("2 suppressed findings left out"));
}

fn fingerprints_differ_and_outlast_an_edit() {
    let fingerprints = |source: &str| {
        let scratch = Scratch::with_app(source, &[]);
        scratch.run(&[], &["./app"]);
        let run = sarif_run(&scratch, &[]);
        let mut results: Vec<_> = items(&run["results"]).iter().collect();
        results.sort_by_key(|result| file_and_line(&result["locations"][0]));
        let hash =
            |result: &Value| result["partialFingerprints"]["primaryLocationLineHash"].as_str().unwrap().to_owned();
        results.into_iter().map(hash).collect::<Vec<_>>()
    };
    let before = fingerprints(TWO_BUGS);
    assert_ne!(before[0], before[1]);
    assert_eq!(fingerprints(&format!("int added(void) {{ return 7; }}\n{}", TWO_BUGS.replace('\n', "\n\n"))), before);
}
