//! What the library does when something runs out, and that nothing in it grows without bound.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use crate::support::{CUTRACE, FINDINGS_STATUS, Scratch, TRACES, finish, items, works};

tests![
    a_file_size_limit_keeps_the_finding,
    a_full_disk_costs_one_warning if works(&["unshare", "--mount", "mount", "-t", "tmpfs", "none", "/mnt"]),
    a_trace_that_is_cut_under_the_program_does_not_kill_it,
    a_finding_without_a_trace_fails_the_run,
    a_run_without_any_usable_folder_still_checks if works(&["unshare", "--mount", "mount", "-t", "tmpfs", "none", "/mnt"]),
    a_worker_that_changed_its_user_fails_the_run if rustix::process::geteuid().is_root(),
    endless_findings_threads_and_stacks_take_bounded_memory,
    stacks_keep_their_innermost_frames_once_ids_run_short,
    a_processor_without_avx2_has_the_same_checks if works(&["qemu-x86_64", "-version"]),
    a_reused_stderr_is_left_alone,
    a_bad_variable_is_named_and_ignored,
    a_setuid_program_ignores_the_variables if rustix::process::geteuid().is_root(),
    a_crash_keeps_its_signal,
    an_old_kernel_guards_fewer_blocks_and_says_so,
];

/// Logs about ten megabytes, and overflows once at the end.
const BUSY: &str = "int main(int argc, char **argv) {
  for (int i = 0; i < 1000000; i++) {
    free(strdup(\"busy\" + rand() % 4));
    if (i == 1000 && argc > 1 && system(argv[1])) return 1;
  }
  strcpy(malloc(4), \"late\");
  puts(\"done\");
}";

fn a_file_size_limit_keeps_the_finding() {
    let scratch = Scratch::with_app(BUSY, &[]);
    scratch.preload(&[], &["sh", "-c", "ulimit -f 2048; exec ./app"]).exits(0).says("done");
    let report = scratch.report();
    assert_eq!(items(&report["findings"]).len(), 1);
    assert!(items(&report["processes"]).iter().any(|process| process["events_lost"].as_u64() > Some(0)));
}

fn a_full_disk_costs_one_warning() {
    let scratch = Scratch::with_app(BUSY, &[]);
    let script = "mkdir disk && mount -t tmpfs -o size=400k none disk && LD_PRELOAD=$0 CUTRACE_OUTPUT=disk ./app && cp -r disk traces";
    let done = scratch
        .exec(&["unshare", "--mount", "sh", "-c", script, &scratch.library()])
        .exits(0)
        .says("done")
        .says("strcpy writes 5 bytes");
    assert_eq!(done.stderr.matches("warning").count(), 1, "{}", done.stderr);
    assert_eq!(scratch.report()["findings"][0]["call"], "strcpy");
}

fn a_trace_that_is_cut_under_the_program_does_not_kill_it() {
    let scratch = Scratch::with_app(BUSY, &[]);
    scratch.preload(&[], &["./app", "truncate -s 0 traces/app.*"]).exits(0).says("done").says("strcpy writes 5 bytes");
}

/// Overflows if it has an argument.
const ON_REQUEST: &str = "int main(int argc, char **argv) { strcpy(malloc(6 - argc), \"four\"); }";

fn a_finding_without_a_trace_fails_the_run() {
    let scratch = Scratch::with_app(ON_REQUEST, &[]);
    for (script, status) in [
        ("ulimit -f 0; ./app", 0),
        ("ulimit -f 0; env -i ./app bad 2>&-; true", FINDINGS_STATUS),
        ("mv traces moved; : > traces; ./app bad", FINDINGS_STATUS),
    ] {
        let done = scratch.run(&[], &["sh", "-c", script]).exits(status);
        let is_told =
            done.stderr.lines().any(|line| line.contains("no trace had a finding: app (") && line.contains("strcpy"));
        assert_eq!(is_told, status != 0, "{done:?}");
    }
    // The library is unpacked by now, which the limit would not allow.
    for (argument, status) in [("", 0), ("bad", FINDINGS_STATUS)] {
        scratch.exec(&["sh", "-c", "ulimit -f 0; exec $0 run ./app $1", CUTRACE, argument]).exits(status);
    }
}

fn a_run_without_any_usable_folder_still_checks() {
    let scratch = Scratch::with_app(ON_REQUEST, &[]);
    scratch.library();
    let script = "mkdir -p disk && mount -t tmpfs -o $1 none disk && cd disk && unset TMPDIR &&
        for each in /tmp /dev/shm; do mount --rbind $each $each && mount -o remount,bind,ro $each || exit 9; done &&
        exec $0 run ../app $2";
    for (disk, argument, status) in
        [("ro", "", 0), ("ro", "bad", FINDINGS_STATUS), ("nr_inodes=1", "bad", FINDINGS_STATUS)]
    {
        let done = scratch.exec(&["unshare", "--mount", "sh", "-c", script, CUTRACE, disk, argument]).exits(status);
        assert_eq!(done.says("cannot write a trace").stderr.matches("warning").count(), 1);
    }
}

fn a_worker_that_changed_its_user_fails_the_run() {
    let source =
        "int main(void) { if (setuid(65534)) return 1; if (!fork()) strcpy(malloc(4), \"four\"); wait(NULL); }";
    Scratch::with_app(source, &[]).run(&[], &["./app"]).exits(FINDINGS_STATUS).says("no trace had a finding");
}

const ENDLESS: &str = "#include <sys/prctl.h>
#include <sys/resource.h>
static void *overflow(void *size) { free(memset(malloc((size_t)size), 0, (size_t)size + 1)); return NULL; }
__attribute__((noipa)) static int descend(unsigned path, int depth) {
  if (depth == 0) return overflow((void *)8) != NULL;
  if (path & 1) return descend(path >> 1, depth - 1) + 1;
  return descend(path >> 1, depth - 1) - 1;
}
static long peak_after(int rounds) {
  for (int i = 0; i < rounds; i++) {
    pthread_t thread;
    if (i % 20 == 0 && (pthread_create(&thread, NULL, overflow, (void *)24) || pthread_join(thread, NULL))) exit(1);
    descend(rand(), 14);
  }
  struct rusage usage;
  return getrusage(RUSAGE_SELF, &usage) ? 0 : usage.ru_maxrss;
}
int main(void) {
  // The kernel fills in huge pages in its own time, which would count as growth.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  // Both halves come from one call, so the first has grown the cache of stacks to hold those of the second.
  long peaks[2];
  for (volatile int half = 0; half < 2; half++) peaks[half] = peak_after(half ? 180000 : 120000);
  printf(\"%ld\", peaks[1] - peaks[0]);
}";

fn endless_findings_threads_and_stacks_take_bounded_memory() {
    let scratch = Scratch::with_app(ENDLESS, &[]);
    let done = scratch.preload(&["--max-size", "1M"], &["./app"]).exits(0);
    assert!(done.stdout.parse::<u32>().unwrap() < 4096, "grew by {} KiB", done.stdout);
    assert!(done.stderr.lines().count() < 110);
    let total: u64 = items(&scratch.report()["findings"]).iter().filter_map(|finding| finding["count"].as_u64()).sum();
    assert_eq!(total, 315_000);
}

/// Each path is a stack with forty frames of its own.
const MANY_STACKS: &str = "
char *descend(unsigned path, int depth) {
  if (depth == 0) return malloc(1);
  if (path & 1) return descend(path / 2, depth - 1);
  return descend(path >> 1, depth - 1) ;
}
int main(void) {
  strcpy(descend(0, 56), \"early\");
  for (unsigned path = 0; path < 60000; path++) free(descend(path, 56));
  strcpy(descend(-1, 56), \"late\");
}";

fn stacks_keep_their_innermost_frames_once_ids_run_short() {
    let scratch = Scratch::with_app(MANY_STACKS, &[]);
    scratch.preload(&["--record", "findings"], &["./app"]).exits(0);
    let report = scratch.report();
    let depths: Vec<_> =
        items(&report["findings"]).iter().map(|found| items(&found["object"]["allocated"]).len()).collect();
    assert!(matches!(depths[..], [early, 16] if early > 57), "{depths:?}");
    assert!(report.to_string().contains("later ones keep only their innermost frames"));
}

fn a_processor_without_avx2_has_the_same_checks() {
    let source = "int main(void) { for (int turn = 0; turn < 99999; turn++) free(strdup(\"fits\"));
      char *stored = malloc(8); stored[8] = 1; free(stored); strcpy(malloc(1), \"x\"); }";
    let scratch = Scratch::with_app(source, &[]);
    let [preload, output] = [format!("LD_PRELOAD={}", scratch.library()), format!("CUTRACE_OUTPUT={TRACES}")];
    scratch.exec(&["qemu-x86_64", "-cpu", "qemu64", "-E", &preload, "-E", &output, "./app"]).exits(0);
    let sizes: Vec<_> =
        items(&scratch.report()["findings"]).iter().map(|found| found["object"]["size"].clone()).collect();
    assert_eq!(sizes, [8, 1]);
}

fn a_reused_stderr_is_left_alone() {
    let source = "int main(void) { close(2); FILE *data = fopen(\"data\", \"w\"); strcpy(malloc(1), \"x\"); return fileno(data) != 2; }";
    let scratch = Scratch::with_app(source, &[]);
    scratch.preload(&[], &["./app"]).exits(0);
    assert_eq!(std::fs::read(scratch.path("data")).unwrap(), b"");
    assert_eq!(items(&scratch.report()["findings"]).len(), 1);
}

fn a_bad_variable_is_named_and_ignored() {
    Scratch::new()
        .preload(&["--on-error", "stop"], &["true"])
        .exits(0)
        .says("ignoring CUTRACE_ON_ERROR=stop: expected continue, abort, clamp or trap");
}

/// The loader ignores `LD_PRELOAD` there, but the library can be linked in or listed in /etc/ld.so.preload.
fn a_setuid_program_ignores_the_variables() {
    let scratch = Scratch::new();
    std::fs::copy(scratch.library(), scratch.path("libcutrace.so")).unwrap();
    let library = scratch.path("libcutrace.so");
    scratch.compile(
        "gcc",
        "app.c",
        "int main(void) { strcpy(malloc(1), \"x\"); puts(\"lived\"); }",
        &[library.to_str().unwrap()],
    );
    std::os::unix::fs::chown(scratch.path("app"), Some(65534), None).unwrap();
    for (name, mode) in [("app", 0o4755), ("libcutrace.so", 0o755), (".", 0o777)] {
        std::fs::set_permissions(scratch.path(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    let mut command = scratch.command(&["./app"]);
    finish(command.env("CUTRACE_OUTPUT", TRACES).env("CUTRACE_ON_ERROR", "abort"))
        .exits(0)
        .says("lived")
        .says("strcpy writes 2 bytes");
    assert_eq!(std::fs::read_dir(scratch.path(".")).unwrap().count(), 3, "it left a trace");
}

fn a_crash_keeps_its_signal() {
    let source = "int main(int argc, char **argv) { volatile int zero = 0;
      switch (*argv[1]) { case 's': return *(int *)(long)zero; case 'f': return argc / zero; case 'a': abort(); case 'b': raise(SIGBUS); break; default: __builtin_trap(); } }";
    let scratch = Scratch::with_app(source, &[]);
    for how in ["segv", "fpe", "abort", "bus", "illegal"] {
        let ending = |status: std::process::ExitStatus| (status.signal().unwrap(), status.core_dumped());
        let program = ["sh", "-c", "ulimit -c 64; exec ./app $0", how];
        assert_eq!(ending(scratch.preload(&[], &program).status), ending(scratch.exec(&program).status), "{how}");
    }
    assert_eq!(items(&scratch.report()["findings"]).len(), 5);
}

/// Starts a program on what looks like a kernel without `MADV_WIPEONFORK` or any later advice.
const OLD_KERNEL: &str = "#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
int main(int argc, char **argv) {
  struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_madvise, 0, 3),
    BPF_STMT(BPF_LD | BPF_ABS, 32), BPF_JUMP(BPF_JMP | BPF_JGE, MADV_WIPEONFORK, 0, 1),
    BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EINVAL), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
  return prctl(PR_SET_SECCOMP, 2L, &(struct sock_fprog){6, rules}) || execv(argv[1], argv + 1);
}";

fn an_old_kernel_guards_fewer_blocks_and_says_so() {
    let source = "int main(int argc, char **argv) {
      volatile char *first = malloc(48);
      for (long i = 0; i < atol(argv[1]); i++) if (!strdup(\"one of many\")) return 1;
      if (fork() == 0) return first[48] & 0;
      wait(NULL);
    }";
    let scratch = Scratch::with_app(source, &[]);
    scratch.compile("gcc", "old.c", OLD_KERNEL, &[]);
    let mappings: usize = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap();
    // Where the limit has been raised to millions, reaching it would take too long.
    let blocks = (mappings / 2).min(40_000);
    let done = scratch.exec(&["./old", CUTRACE, "run", "-o", TRACES, "--guard", "--", "./app", &blocks.to_string()]);
    let done = done.exits(FINDINGS_STATUS);
    assert_eq!(done.stderr.contains("be guarded at once"), blocks > mappings * 3 / 8, "{}", done.stderr);
    assert_eq!(scratch.report()["findings"][0]["access"], "read");
}
