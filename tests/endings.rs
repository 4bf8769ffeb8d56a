//! A signal that ends a process without being a crash lets the last checks run, and changes nothing else.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::support::{FINDINGS_STATUS, Scratch, Started, items, works};

tests![
    each_signal_keeps_its_status_and_finds_the_damage,
    without_damage_the_run_ends_as_the_program_did,
    every_way_of_dying_by_default_is_checked,
    leaks_are_searched_for_whatever_was_interrupted,
    the_program_sees_the_default_and_keeps_what_it_ignores,
    a_containers_first_process_is_not_disturbed if works(&["unshare", "--user", "--map-root-user", "--pid", "--fork", "true"]),
];

/// With an argument, it overruns a block that it never frees.
const SERVER: &str = r#"int main(int argc, char **argv) {
  volatile char *name = malloc(24);
  if (argc > 1) name[24] = 1;
  puts("ready"), fflush(stdout);
  for (;;) free(strdup("request"));
}"#;

fn kinds(scratch: &Scratch) -> Vec<String> {
    items(&scratch.report()["findings"]).iter().map(|finding| finding["kind"].as_str().unwrap().into()).collect()
}

fn each_signal_keeps_its_status_and_finds_the_damage() {
    let scratch = Scratch::with_app(SERVER, &[]);
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::PIPE, Signal::ALARM] {
        // A test runner that was started in the background ignores some of them.
        let program = ["env", "--default-signal", "./app", "overrun"];
        let mut server = Started::new(&mut scratch.preload_command(&["--record", "findings"], &program));
        server.wait_for("ready");
        server.signal(signal);
        assert_eq!(server.wait().status.signal(), Some(signal.as_raw()));
        assert_eq!(kinds(&scratch), ["overflow"], "{signal:?}");
        scratch.remove_traces();
    }
}

fn without_damage_the_run_ends_as_the_program_did() {
    let scratch = Scratch::with_app(SERVER, &[]);
    let stopped = |program: &[&str]| {
        let mut server = Started::new(&mut scratch.run_command(&["--record", "findings"], program));
        server.wait_for("ready");
        server.signal(Signal::TERM);
        server.wait().status
    };
    let clean = stopped(&["./app"]);
    assert!(clean.signal() == Some(libc::SIGTERM) || clean.code() == Some(128 + libc::SIGTERM), "{clean}");
    assert_eq!(kinds(&scratch), [""; 0]);
    scratch.remove_traces();
    assert_eq!(stopped(&["./app", "overrun"]).code(), Some(FINDINGS_STATUS));
}

fn every_way_of_dying_by_default_is_checked() {
    let source = r#"static void again(int number) { raise(number); }
    static void reset(int number) { signal(number, SIG_DFL); kill(getpid(), number); }
    static void *killer(void *unused) { kill(getpid(), SIGTERM); _exit(0); }
    int main(int argc, char **argv) {
      ((volatile char *)malloc(24))[24] = 1;
      sigset_t all, none;
      sigfillset(&all), sigemptyset(&none);
      pthread_t thread;
      switch (*argv[1]) {
        case 'o': sigaction(SIGTERM, &(struct sigaction){.sa_handler = again, .sa_flags = SA_RESETHAND}, 0), raise(SIGTERM); break;
        case 'r': signal(SIGTERM, reset), raise(SIGTERM); break;
        case 's': sigprocmask(SIG_BLOCK, &all, 0), raise(SIGTERM), sigsuspend(&none); break;
        case 't': pthread_create(&thread, 0, killer, 0), pthread_join(thread, 0);
      }
    }"#;
    let scratch = Scratch::with_app(source, &[]);
    for way in ["one-shot", "reset", "suspended", "thread"] {
        assert_eq!(scratch.preload(&[], &["./app", way]).status.signal(), Some(libc::SIGTERM), "{way}");
        assert_eq!(kinds(&scratch), ["overflow"], "{way}");
        scratch.remove_traces();
    }
}

fn leaks_are_searched_for_whatever_was_interrupted() {
    let source = r#"int main(void) {
      for (int i = 0; i < 50; i++) *(volatile char *)malloc(77) = 0;
      ualarm(20000, 0);
      for (;;) free(calloc(1, 6000));
    }"#;
    let scratch = Scratch::with_app(source, &[]);
    for _ in 0..10 {
        let done = scratch.preload(&["--leaks", "--record", "findings"], &["./app"]);
        assert_eq!(done.status.signal(), Some(libc::SIGALRM));
        let report = scratch.report();
        let sizes: Vec<_> = items(&report["findings"]).iter().map(|leak| leak["object"]["size"].as_u64()).collect();
        let gave_up = done.stderr.contains("interrupted malloc");
        assert_eq!(sizes, if gave_up { vec![] } else { vec![Some(77)] });
        scratch.remove_traces();
    }
}

fn the_program_sees_the_default_and_keeps_what_it_ignores() {
    let source = r#"int main(void) {
      struct sigaction term, hup;
      sigaction(SIGTERM, 0, &term), sigaction(SIGHUP, 0, &hup);
      raise(SIGHUP);
      return term.sa_handler != SIG_DFL || hup.sa_handler != SIG_IGN || signal(SIGTERM, SIG_IGN) != SIG_DFL || raise(SIGTERM);
    }"#;
    Scratch::with_app(source, &[]).preload(&[], &["env", "--ignore-signal=HUP", "./app"]).exits(0);
}

fn a_containers_first_process_is_not_disturbed() {
    let source = "int main(void) { ualarm(1000, 0); return getpid() != 1 || usleep(50000); }";
    let program = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "./app"];
    Scratch::with_app(source, &[]).preload(&[], &program).exits(0);
}
