//! The code in `docs/recipes.md`, run as it is written on programs with a planted bug.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::needs::{Lack, Need, tool};
use crate::support::{CUTRACE, Done, FINDINGS_STATUS, OVERFLOW, Scratch, Started, finish, items, repository, works};

tests![
    ctest_fails_the_faulty_test if tool(&["ctest", "--version"]),
    cargo_test_fails_the_faulty_test if tool(&["cargo", "--version"]),
    nextest_fails_the_faulty_test if nextest(),
    the_workflow_leaves_sarif_after_a_failed_test if tool(&["ctest", "--version"]),
    the_entry_point_fails_as_process_one if pid_namespace(),
    the_unit_is_valid_and_fails_when_stopped if tool(&["systemd-analyze", "--version"]),
    the_job_fails_for_one_faulty_rank,
];

const AS_PROCESS_ONE: [&str; 4] = ["unshare", "--pid", "--fork", "--mount-proc"];
/// Its stray store comes to light only when it is stopped.
const SERVER: &str = "int main(void) {
  volatile char *block = malloc(8);
  block[8] = 1;
  puts(\"serving\"), fflush(stdout);
  for (;;) pause();
}";

fn nextest() -> Need {
    let lack = Lack::Machine("needs cargo-nextest, which Debian lacks".into());
    if works(&["cargo", "nextest", "--version"]) { Ok(()) } else { Err(lack) }
}

fn pid_namespace() -> Need {
    tool(&["unshare", "--version"])?;
    let is_allowed = works(&[&AS_PROCESS_ONE[..], &["true"]].concat());
    if is_allowed { Ok(()) } else { Err(Lack::Machine("the kernel refuses a pid namespace".into())) }
}

/// The blocks of code under one of the page's headings.
fn blocks<const N: usize>(heading: &str) -> [String; N] {
    let page = std::fs::read_to_string(repository("docs/recipes.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.lines().next() == Some(heading)).unwrap();
    let blocks = section.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1.to_owned());
    Vec::from_iter(blocks).try_into().unwrap()
}

fn write_script(scratch: &Scratch, name: &str, script: &str) {
    // Another thread's fork could hold the file open for writing, and it could not be run then.
    scratch.write("script", script);
    scratch.exec(&["cp", "script", name]).exits(0);
    std::fs::set_permissions(scratch.path(name), PermissionsExt::from_mode(0o755)).unwrap();
}

/// A shell that stops at the first failure, with `cutrace` and the scratch folder's `bin` on its path.
fn shell(scratch: &Scratch, script: &str) -> Command {
    if std::fs::create_dir(scratch.path("bin")).is_ok() {
        scratch.exec(&["ln", "--symbolic", CUTRACE, "bin/cutrace"]).exits(0);
    }
    let mut command = scratch.command(&["bash", "-ec", script]);
    command.env("PATH", format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap()));
    command.env_remove("CARGO_TARGET_DIR").env_remove("RUSTFLAGS").env("CARGO_TERM_COLOR", "never");
    command
}

fn cmake_project() -> Scratch {
    let scratch = Scratch::new();
    let project = "cmake_minimum_required(VERSION 3.20)
        project(planted C)
        enable_testing()
        add_compile_options(-w -fno-builtin -U_FORTIFY_SOURCE)
        foreach(name faulty sound)
          add_executable(${name} ${name}.c)
          add_test(NAME ${name} COMMAND ${name})
        endforeach()
        add_test(NAME scripted COMMAND ${cutrace_launcher} sh -c ./faulty)\n";
    scratch.write("CMakeLists.txt", project);
    scratch.write("faulty.c", format!("#include <stdlib.h>\n#include <string.h>\n{OVERFLOW}"));
    scratch.write("sound.c", "int main(void) {}");
    scratch.write("cutrace.cmake", &blocks::<2>("ctest")[0]);
    scratch
}

fn ctest_fails_the_faulty_test() {
    let done = finish(&mut shell(&cmake_project(), &blocks::<2>("ctest")[1]));
    done.exits(8).says("2 tests failed out of 3").says("faulty (Failed)").says("scripted (Failed)").says("faulty.c:4");
}

fn the_workflow_leaves_sarif_after_a_failed_test() {
    let (scratch, [workflow]) = (cmake_project(), blocks("GitHub Actions"));
    let (mut statuses, mut has_failed) = (Vec::new(), false);
    for step in workflow.split("      - ").filter_map(|step| step.strip_prefix("run: ")).skip(1) {
        if !has_failed || step.contains("if: ${{ !cancelled() }}") {
            let status = finish(&mut shell(&scratch, step.lines().next().unwrap())).status;
            has_failed |= !status.success();
            statuses.push(status.code().unwrap());
        }
    }
    assert_eq!(statuses, [0, 0, 8, FINDINGS_STATUS]);
    let uploaded = workflow.lines().find_map(|line| line.trim().strip_prefix("sarif_file: ")).unwrap();
    let sarif: Value = serde_json::from_slice(&std::fs::read(scratch.path(uploaded)).unwrap()).unwrap();
    let [result] = items(&sarif["runs"][0]["results"]) else { panic!("{sarif}") };
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(json!([place["artifactLocation"]["uri"], place["region"]["startLine"]]), json!(["faulty.c", 4]));
}

fn cargo_project() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("Cargo.toml", "package = { name = 'planted', edition = '2024' }\nlib.path = 'lib.rs'\n[workspace]");
    let tests = "#[test] fn faulty() { unsafe { vec![0u8; 8].as_mut_ptr().write_bytes(1, std::hint::black_box(9)) } }
        #[test] fn sound() {}
        #[test] #[ignore] fn waiting() { panic!() }";
    scratch.write("lib.rs", tests);
    scratch
}

fn cargo_test_fails_the_faulty_test() {
    let (scratch, [_, runner, command]) = (cargo_project(), blocks("cargo test"));
    write_script(&scratch, "cutrace-each", &runner);
    let done = finish(&mut shell(&scratch, &command)).exits(101).says("test faulty ... FAILED").says("lib.rs:1");
    done.says("test sound ... ok").says("test waiting ... ignored");
    let filtered = finish(&mut shell(&scratch, &format!("{} sou", command.trim()))).exits(0);
    assert_eq!(filtered.stdout, "test sound ... ok\n");
}

fn nextest_fails_the_faulty_test() {
    let done = finish(&mut shell(&cargo_project(), &blocks::<3>("cargo test")[0])).exits(100);
    let failures: Vec<_> = done.stderr.lines().filter(|line| line.trim().starts_with("FAIL")).collect();
    assert!(!failures.is_empty() && failures.iter().all(|line| line.ends_with(" faulty")), "{done:?}");
    done.says("1 passed, 1 failed").says("lib.rs:1");
}

/// A recipe's word, with its absolute path led to the command or into the scratch folder.
fn moved(scratch: &Scratch, word: &str) -> String {
    match word {
        "/usr/local/bin/cutrace" => CUTRACE.into(),
        "/usr/local/bin/server" => scratch.path("app").to_str().unwrap().into(),
        _ if word.starts_with('/') => scratch.path(&word[1..]).to_str().unwrap().into(),
        _ => word.into(),
    }
}

fn start_server(scratch: &Scratch, prefix: &[&str], words: &[&str]) -> Started {
    let words: Vec<_> = words.iter().map(|word| moved(scratch, word)).collect();
    let server =
        Started::new(&mut scratch.command(&[prefix, &Vec::from_iter(words.iter().map(String::as_str))].concat()));
    server.wait_for("serving");
    server
}

fn has_the_servers_finding(done: Done) {
    done.exits(FINDINGS_STATUS).says("8-byte heap block").says("app.c:2");
}

fn the_entry_point_fails_as_process_one() {
    let (scratch, [dockerfile]) = (Scratch::with_app(SERVER, &[]), blocks("Docker"));
    let words_of = |instruction| -> Vec<&str> {
        serde_json::from_str(dockerfile.lines().find_map(|line| line.strip_prefix(instruction)).unwrap()).unwrap()
    };
    // The engine signals process 1 from outside, and so does this shell, which notes the pid of `unshare`.
    let prefix = [&["sh", "-c", "echo $$ >pid && exec \"$@\"", "sh"], &AS_PROCESS_ONE[..]].concat();
    let mut container = start_server(&scratch, &prefix, &[words_of("ENTRYPOINT "), words_of("CMD ")].concat());
    scratch.exec(&["sh", "-c", "read pid <pid && kill -TERM $(cat /proc/$pid/task/$pid/children)"]).exits(0);
    has_the_servers_finding(container.wait());
}

fn the_unit_is_valid_and_fails_when_stopped() {
    let (scratch, [unit]) = (Scratch::with_app(SERVER, &[]), blocks("systemd"));
    scratch.write("server.service", unit.replace("/usr/local/bin/cutrace", "/bin/true"));
    let verdict = scratch.exec(&["systemd-analyze", "verify", "./server.service"]).exits(0);
    assert!(!verdict.stderr.contains("server.service"), "{verdict:?}");
    let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let mut service = start_server(&scratch, &[], &Vec::from_iter(start.split(' ')));
    service.signal(Signal::TERM);
    has_the_servers_finding(service.wait());
}

fn the_job_fails_for_one_faulty_rank() {
    let (scratch, [job]) = (Scratch::new(), blocks("Slurm"));
    let solver = "int main(void) {
      if (!strcmp(getenv(\"SLURM_PROCID\"), getenv(\"FAULTY_RANK\"))) strcpy(malloc(4), \"four\");
    }";
    scratch.compile("gcc", "solver.c", solver, &[]);
    write_script(&scratch, "job", &job);
    let srun = "#!/bin/sh
        shift
        for rank in 0 1 2 3; do SLURM_PROCID=$rank \"$@\" || status=$?; done
        exit ${status:-0}";
    let mut submit = shell(&scratch, "SLURM_SUBMIT_DIR=$PWD ./job");
    write_script(&scratch, "bin/srun", srun);
    finish(submit.env("SLURM_JOB_ID", "7").env("FAULTY_RANK", "2")).exits(FINDINGS_STATUS);
    let page = std::fs::read_to_string(scratch.path("traces.7.html")).unwrap();
    assert!(page.contains("#1 overflow in main (solver.c:2)") && page.contains("rank 2)"), "{page}");
    finish(submit.env("SLURM_JOB_ID", "8").env("FAULTY_RANK", "none")).exits(0);
}
