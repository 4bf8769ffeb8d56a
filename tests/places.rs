//! Findings arrive wherever the traces lie, and whatever happens to them during the run.

use std::process::Command;

use crate::support::{
    CUTRACE, FINDINGS_STATUS, Scratch, TRACES, finish, inside, items, needs, on_overlayfs, under_gvisor,
};

tests![
    a_late_finding_on_overlayfs_fails_the_run if needs::overlayfs(),
    a_late_finding_under_gvisor_fails_the_run if needs::gvisor(),
    a_process_in_its_own_pid_namespace_is_not_taken_for_ended if needs::overlayfs(),
    threads_that_outlive_the_main_one_keep_their_trace if needs::overlayfs(),
    execs_and_zombies_are_packed_on_overlayfs if needs::overlayfs(),
    pack_leaves_a_live_trace_on_overlayfs if needs::overlayfs(),
    pack_takes_a_killed_process_of_another_namespace if needs::overlayfs(),
    a_collector_with_few_descriptors_reads_every_trace,
];

/// Overflows once the collector has had time to take it for ended, or at once if it has an argument.
const LATE: &str =
    "int main(int argc, char **argv) { if (argc == 1) usleep(200000); strcpy(malloc(8), \"0123456789\"); }";

/// Overflows when the file `go` appears.
const WAITING: &str = "int main(void) {
    fclose(fopen(\"ready\", \"w\"));
    while (access(\"go\", F_OK)) usleep(1000);
    strcpy(malloc(8), \"0123456789\");
}";

/// A packed trace of a short process is far smaller than one slot.
fn all_are_packed(scratch: &Scratch) -> bool {
    scratch.traces().iter().all(|trace| trace.metadata().unwrap().len() < 64 << 10)
}

fn finds_and_packs(scratch: &Scratch, mut command: Command) {
    let done = finish(&mut command).exits(FINDINGS_STATUS);
    assert_eq!(done.stderr.matches("strcpy writes").count(), 1, "{}", done.stderr);
    assert!(!done.stderr.contains("warning"), "{}", done.stderr);
    assert_eq!(scratch.report()["findings"][0]["call"], "strcpy");
    assert!(all_are_packed(scratch));
}

fn a_late_finding_on_overlayfs_fails_the_run() {
    let scratch = Scratch::with_app(LATE, &[]);
    finds_and_packs(&scratch, on_overlayfs(&scratch, scratch.run_command(&[], &["./app"])));
}

fn a_late_finding_under_gvisor_fails_the_run() {
    let scratch = Scratch::with_app(LATE, &[]);
    finds_and_packs(&scratch, under_gvisor(&scratch, scratch.run_command(&[], &["env", "./app"])));
}

const NEW_PIDS: [&str; 4] = ["unshare", "--map-root-user", "--pid", "--fork"];

fn a_process_in_its_own_pid_namespace_is_not_taken_for_ended() {
    let scratch = Scratch::with_app(LATE, &[]);
    let program = [&NEW_PIDS[..], &["./app"]].concat();
    finds_and_packs(&scratch, on_overlayfs(&scratch, scratch.run_command(&[], &program)));
    scratch.remove_traces();
    // The collector's /proc is then that of the outer namespace.
    let both_inside = inside(&scratch, &NEW_PIDS, &scratch.run_command(&[], &["env", "./app"]));
    finds_and_packs(&scratch, on_overlayfs(&scratch, both_inside));
}

fn threads_that_outlive_the_main_one_keep_their_trace() {
    let source = "void *late(void *unused) { usleep(200000); return strcpy(malloc(8), \"0123456789\"); }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, late, 0); pthread_exit(0); }";
    let scratch = Scratch::with_app(source, &[]);
    finds_and_packs(&scratch, on_overlayfs(&scratch, scratch.run_command(&[], &["./app"])));
}

/// The program ends only when the collector has packed the traces of its zombie and of its image before the exec.
fn execs_and_zombies_are_packed_on_overlayfs() {
    let source = "#include <glob.h>
        #include <sys/stat.h>
        int main(void) {
            if (!fork()) return !strdup(\"a trace of its own\");
            for (int packed = 0; packed < 2; usleep(1000)) {
                glob_t all;
                struct stat file;
                glob(\"traces/*.cutrace\", 0, 0, &all);
                for (int i = packed = 0; i < all.gl_pathc; i++) packed += !stat(all.gl_pathv[i], &file) && file.st_size - 1UL < 65536;
            }
        }";
    let scratch = Scratch::with_app(source, &[]);
    finish(&mut on_overlayfs(&scratch, scratch.run_command(&[], &["env", "./app"]))).exits(0).says("3 processes");
}

fn pack_leaves_a_live_trace_on_overlayfs() {
    let scratch = Scratch::with_app(WAITING, &[]);
    let (library, new_pids) = (scratch.library(), NEW_PIDS.join(" "));
    let hidden = format!("{new_pids} --mount-proc");
    for (around_app, around_pack) in [("", ""), (&new_pids[..], ""), ("", &hidden[..])] {
        let script = format!(
            "rm -f ready go; {around_app} env LD_PRELOAD=$1 CUTRACE_OUTPUT=traces ./app &
            until [ -e ready ]; do sleep 0.01; done; {around_pack} $0 pack traces; : > go; wait; $0 pack traces"
        );
        let command = scratch.command(&["sh", "-c", &script, CUTRACE, &library]);
        finish(&mut on_overlayfs(&scratch, command)).exits(0).says("still running").says("packed 1 of 1");
        assert_eq!(scratch.report()["findings"][0]["call"], "strcpy");
        scratch.remove_traces();
    }
}

fn pack_takes_a_killed_process_of_another_namespace() {
    let scratch = Scratch::new();
    let script = format!("LD_PRELOAD={} CUTRACE_OUTPUT={TRACES} sh -c 'kill -KILL $$'; true", scratch.library());
    scratch.exec(&[&NEW_PIDS[..], &["sh", "-c", &script]].concat()).exits(0);
    // Only a local file system can tell that nobody has the file mapped.
    let is_stacked = rustix::fs::statfs(scratch.path(".")).unwrap().f_type == libc::OVERLAYFS_SUPER_MAGIC;
    scratch.cutrace(&["pack", TRACES]).exits(0).says(if is_stacked {
        "cannot be seen from here"
    } else {
        "packed 1 of 1"
    });
}

fn a_collector_with_few_descriptors_reads_every_trace() {
    let source = "int main(void) {
        int gate[2];
        pipe(gate);
        for (int i = 0; i < 150; i++) if (!fork()) return close(gate[1]), !strdup(\"waits\") || read(gate[0], gate, 1);
        usleep(200000);
        if (!fork()) return !strcpy(malloc(8), \"0123456789\");
        wait(0), close(gate[1]);
        while (wait(0) > 0) {}
    }";
    let scratch = Scratch::with_app(source, &[]);
    for limit in [24, 100] {
        let script = format!("ulimit -n {limit}; exec $0 run -o {TRACES} ./app");
        finds_and_packs(&scratch, scratch.command(&["sh", "-c", &script, CUTRACE]));
        assert_eq!(items(&scratch.report()["processes"]).len(), 152);
        scratch.remove_traces();
    }
}
