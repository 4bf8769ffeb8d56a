//! Children of either word size are traced. One that cannot be is named in the report, however it was started.

use std::os::unix::fs::PermissionsExt;

use crate::support::{FINDINGS_STATUS, Scratch, TRACES, finish, items, needs};

tests![
    a_static_child_is_named_however_it_starts,
    a_script_is_named_with_its_interpreter,
    a_setuid_child_is_named if rustix::process::geteuid().is_root(),
    what_is_traced_or_never_runs_is_not_named,
    a_mixed_tree_has_a_finding_from_each_process if needs::library_32(),
    a_32_bit_program_is_traced_or_the_remedy_is_named,
    a_child_that_the_path_does_not_serve_is_named,
    a_static_32_bit_program_is_named,
    a_shell_may_expand_the_path,
];

const EMPTY: &str = "int main(void) {}";

/// `./app WAY` starts `bin/child` twice, in that way.
const STARTER: &str = "#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#define WAY(name) if (!strcmp(argv[1], name))
int main(int argc, char **argv) {
  char *words[] = {\"child\", 0};
  for (int pid, i = 0; i < 2; i++, wait(0)) {
    WAY(\"fork\") if (!fork()) _exit(execv(\"bin/child\", words));
    WAY(\"vfork\") if (!vfork()) _exit(execve(\"bin/child\", words, environ));
    WAY(\"execlp\") if (!vfork()) _exit(execlp(\"child\", \"child\", NULL));
    WAY(\"execvpe\") execvpe(\"child\", words, environ);
    WAY(\"fexecve\") fexecve(open(\"bin/child\", O_RDONLY), words, environ);
    WAY(\"syscall\") syscall(SYS_execveat, open(\".\", O_RDONLY), \"bin/child\", words, environ, 0);
    WAY(\"spawn\") posix_spawn(&pid, \"bin/child\", 0, 0, words, environ);
    WAY(\"spawnp\") posix_spawnp(&pid, \"child\", 0, 0, words, environ);
    WAY(\"system\") system(\"child\");
    WAY(\"popen\") pclose(popen(\"child\", \"r\"));
  }
}";

fn with_static_child() -> Scratch {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("bin")).unwrap();
    scratch.compile("gcc", "bin/child.c", EMPTY, &["-static"]);
    scratch
}

fn set_mode(scratch: &Scratch, name: &str, mode: u32) {
    std::fs::set_permissions(scratch.path(name), PermissionsExt::from_mode(mode)).unwrap();
}

fn a_static_child_is_named_however_it_starts() {
    let scratch = with_static_child();
    scratch.compile("gcc", "app.c", STARTER, &[]);
    let path = format!("/missing:bin:{}", std::env::var("PATH").unwrap());
    for way in ["fork", "vfork", "execlp", "execvpe", "fexecve", "syscall", "spawn", "spawnp", "system", "popen"] {
        let done = finish(scratch.run_command(&[], &["./app", way]).env("PATH", &path)).exits(0);
        let warnings = done.stderr.matches("bin/child was not checked: it is statically linked").count();
        assert_eq!(warnings, 1, "{way}: {}", done.stderr);
        scratch.remove_traces();
    }
    scratch.preload(&[], &["./app", "vfork"]).exits(0);
    assert_eq!(items(&scratch.report()["processes"][0]["caveats"]).len(), 1);
}

fn a_script_is_named_with_its_interpreter() {
    let scratch = with_static_child();
    scratch.write("script", "#! bin/child --flag\n");
    set_mode(&scratch, "script", 0o755);
    let words = "./script was not checked: its interpreter bin/child is statically linked";
    scratch.run(&[], &["sh", "-c", "./script; true"]).exits(0).says(words);
    scratch.run(&[], &["./script"]).exits(2).says(words);
}

fn a_setuid_child_is_named() {
    let scratch = Scratch::with_app(EMPTY, &[]);
    std::os::unix::fs::chown(scratch.path("app"), Some(65534), None).unwrap();
    set_mode(&scratch, "app", 0o4755);
    scratch.run(&[], &["sh", "-c", "./app; true"]).exits(0).says("./app was not checked: it is setuid");
}

fn what_is_traced_or_never_runs_is_not_named() {
    let scratch = with_static_child();
    scratch.run(&["--no-follow"], &["sh", "-c", "bin/child; true"]).exits(0);
    set_mode(&scratch, "bin/child", 0o644);
    scratch.compile("gcc", "app.c", EMPTY, &[]);
    set_mode(&scratch, "app", 0o4755);
    let script =
        "mkfifo pipe; chmod +x pipe; env ./pipe; env bin/child; env bin; env missing; /lib64/ld-*.so.2 ./app; ./app";
    scratch.run(&[], &["sh", "-c", script]).exits(0);
    let text = scratch.cutrace(&["report", TRACES]).exits(0).stdout;
    assert!(!text.contains("not checked"), "{text}");
}

/// Overflows a local that is as large as a pointer, and starts its arguments with an empty environment.
const LINK: &str = "int main(int argc, char **argv) {
  char word[sizeof argv];
  snprintf(word, sizeof word + 1, \"%s\", \"long enough\");
  if (argc > 1 && !fork()) execve(argv[1], argv + 1, (char *[]){NULL});
  wait(NULL);
}";

fn a_mixed_tree_has_a_finding_from_each_process() {
    let scratch = Scratch::new();
    for (file, bits) in [("first.c", "-m64"), ("tool.c", "-m32"), ("child.c", "-m64")] {
        scratch.compile("gcc", file, LINK, &[bits, "-O0"]);
    }
    let tree = ["sh", "-c", "./first ./tool ./child; true"];
    for (mut command, status) in
        [(scratch.run_command(&[], &tree), FINDINGS_STATUS), (scratch.preload_command(&[], &tree), 0)]
    {
        let done = finish(&mut command).exits(status);
        assert!(!done.stderr.contains("ld.so") && !done.stderr.contains("not checked"), "{}", done.stderr);
        let report = scratch.report();
        let describe = |finding: &serde_json::Value| {
            let file = finding["stack"][0]["file"].as_str().unwrap().rsplit('/').next().unwrap().to_string();
            format!("{file} {} {}", finding["object"]["name"], finding["object"]["size"])
        };
        let mut found: Vec<_> = items(&report["findings"]).iter().map(describe).collect();
        found.sort();
        assert_eq!(found, [r#"child.c "word" 8"#, r#"first.c "word" 8"#, r#"tool.c "word" 4"#]);
        scratch.remove_traces();
    }
}

fn a_32_bit_program_is_traced_or_the_remedy_is_named() {
    let done = Scratch::with_app(EMPTY, &["-m32"]).run(&[], &["./app"]);
    if needs::library_32().is_ok() {
        done.exits(0).says("no findings; 1 process");
    } else {
        done.exits(2).says("./app was not checked: it is a 32-bit program").says("rustup target add i686");
    }
}

fn a_child_that_the_path_does_not_serve_is_named() {
    let scratch = Scratch::with_app(EMPTY, &["-m32"]);
    let library = scratch.cutrace(&["lib-path", "--bits", "64"]).exits(0).stdout;
    finish(scratch.preload_command(&[], &["sh", "-c", "./app; true"]).env("LD_PRELOAD", library.trim())).exits(0);
    scratch.cutrace(&["report", TRACES]).says("./app was not checked: it is a 32-bit program").says("gcc-multilib");
}

fn a_static_32_bit_program_is_named() {
    let scratch = Scratch::with_app(EMPTY, &["-m32", "-static"]);
    let words = "./app was not checked: it is statically linked";
    scratch.run(&[], &["sh", "-c", "./app; true"]).exits(0).says(words);
    scratch.run(&[], &["./app"]).exits(2).says(words);
}

/// As `ssh` and `make` have one do.
fn a_shell_may_expand_the_path() {
    let scratch = Scratch::with_app(EMPTY, &[]);
    let script = format!("unset PLATFORM; LD_PRELOAD={} CUTRACE_OUTPUT=traces ./app", scratch.library());
    assert_eq!(scratch.exec(&["sh", "-c", &script]).exits(0).stderr, "");
    assert_eq!(items(&scratch.report()["processes"]).len(), 1);
}
