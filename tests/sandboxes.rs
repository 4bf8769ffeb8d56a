//! What a program's own seccomp filter switches off, and what it must not.

use crate::support::{FINDINGS_STATUS, Scratch};

tests![a_filter_is_named_with_what_it_switches_off, a_refused_filter_switches_nothing_off];

/// Installs a filter against `futex` with the flags in its argument, damages a block and ends by a signal.
const SOURCE: &str = "#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
int main(int argc, char **argv) {
  struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_futex, 0, 1),
    BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  volatile char *block = malloc(8);
  prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
  syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, atoi(argv[1]), &(struct sock_fprog){4, rules});
  block[8] = 1;
  raise(SIGTERM);
}";

fn a_filter_is_named_with_what_it_switches_off() {
    let done = Scratch::with_app(SOURCE, &[]).run(&[], &["./app", "0"]);
    assert!(done.stderr.contains("forbids futex") && done.stderr.contains("skips the last checks"), "{}", done.stderr);
}

fn a_refused_filter_switches_nothing_off() {
    let scratch = Scratch::with_app(SOURCE, &[]);
    let unknown_flag = (1 << 30).to_string();
    let done = scratch.run(&[], &["./app", &unknown_flag]).exits(FINDINGS_STATUS);
    assert!(!done.stderr.contains("seccomp"), "{}", done.stderr);
    assert_eq!(scratch.report()["findings"][0]["kind"], "overflow");
}
