//! The options that change what the library does.

use serde_json::Value;

use crate::support::{FINDINGS_STATUS, OVERFLOW, Scratch, TRACES, finish, items, repository};

tests![
    guard_from_names_the_storing_line,
    guard_from_puts_an_underflows_guard_in_front,
    each_level_records_less_and_finds_the_same,
    descendants_share_the_default_folder,
    no_follow_leaves_children_alone,
    a_programs_own_allocator_is_used_and_mentioned,
    allocation_stacks_are_right_without_frame_pointers,
];

fn lines(stack: &Value) -> Vec<u64> {
    items(stack)
        .iter()
        .filter(|frame| frame["file"].as_str().is_some_and(|file| file.ends_with("app.c")))
        .filter_map(|frame| frame["line"].as_u64())
        .collect()
}

/// Records the program, and then again with guards from that trace: packed and run, and live and preloaded.
fn guarded_findings(source: &str) -> [Value; 2] {
    let scratch = Scratch::with_app(source, &[]);
    [Scratch::run, Scratch::preload].map(|record| {
        record(&scratch, &[], &["./app"]);
        std::fs::remove_dir_all(scratch.path("first")).ok();
        std::fs::rename(scratch.path(TRACES), scratch.path("first")).unwrap();
        record(&scratch, &["--guard-from", "first"], &["./app"]);
        let [finding] = items(&scratch.report()["findings"]).to_vec().try_into().unwrap();
        scratch.remove_traces();
        finding
    })
}

fn guard_from_names_the_storing_line() {
    let source = std::fs::read_to_string(repository("tests/cases/founding/late-heap-corruption-by-store.c")).unwrap();
    for finding in guarded_findings(&source) {
        assert_eq!(
            (&finding["kind"], &finding["offset"], lines(&finding["stack"])),
            (&"overflow".into(), &24.into(), vec![7])
        );
    }
}

fn guard_from_puts_an_underflows_guard_in_front() {
    for finding in guarded_findings("int main(void) { volatile int *values = malloc(400);\n values[-1] = 0; }") {
        assert_eq!(
            (&finding["kind"], &finding["offset"], lines(&finding["stack"])),
            (&"underflow".into(), &(-4).into(), vec![2])
        );
    }
}

fn each_level_records_less_and_finds_the_same() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    let [all, allocations, findings] = ["all", "allocations", "findings"].map(|level| {
        scratch.run(&["--record", level], &["./app"]).exits(FINDINGS_STATUS);
        let report = scratch.report();
        scratch.remove_traces();
        assert_eq!(lines(&report["findings"][0]["object"]["allocated"]), [2, 5]);
        report["processes"][0]["events"].as_u64().unwrap()
    });
    assert!(all > allocations && allocations > 0 && findings == 0, "{all} {allocations} {findings}");
}

fn descendants_share_the_default_folder() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    let mut command = scratch.preload_command(&[], &["sh", "-c", "mkdir elsewhere && cd elsewhere && env -i ../app"]);
    let message = finish(command.env_remove("CUTRACE_OUTPUT")).exits(0).stderr;
    let folder = message.split_once("run: cutrace report ").unwrap().1.trim();
    assert_eq!(std::fs::read_dir(scratch.path("elsewhere")).unwrap().count(), 0);
    assert!(items(&scratch.cutrace(&["report", "--format", "json", folder]).json()["processes"]).len() >= 3);
}

fn no_follow_leaves_children_alone() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    scratch.run(&["--no-follow"], &["sh", "-c", "./app; ./app; true"]).exits(0);
    assert_eq!(items(&scratch.report()["processes"]).len(), 1);
}

fn a_programs_own_allocator_is_used_and_mentioned() {
    let allocator = "static char arena[1 << 20], *next = arena;
      void *malloc(size_t size) { return (next += (size + 15) / 16 * 16) - (size + 15) / 16 * 16; }
      void *calloc(size_t count, size_t size) { return malloc(count * size); }
      void free(void *block) {}
      int owns(char *block) { return block >= arena && block < next; }";
    let scratch = Scratch::new();
    scratch.compile("gcc", "allocator.c", allocator, &["-shared", "-fPIC"]);
    scratch.compile(
        "gcc",
        "app.c",
        "int owns(void *); int main(void) { return !owns(strdup(\"x\")); }",
        &["./allocator"],
    );
    scratch.run(&[], &["./app"]).exits(0);
    scratch.cutrace(&["report", TRACES]).exits(0).says("own malloc");
}

/// Stacks that the cache could mix up: the same depth and the same innermost frames, through frames of changing size.
const LOOKALIKES: &str = "#include <alloca.h>
#define KEPT __attribute__((noipa)) static
KEPT char *leaf(void) { return (char *)malloc(8) + 1; }
KEPT char *sized(int bytes) { volatile char *room = alloca(bytes); *room = 1; return leaf() + *room; }
KEPT char *aligned(int bytes) { _Alignas(64) volatile char room[bytes], more[64]; *room = *more = 1; return sized(16) + *room; }
KEPT char *left(int bytes) { return aligned(bytes) + 1; }
KEPT char *right(int bytes) { return aligned(bytes) + 1; }
static int sort(const void *one, const void *other) { memset(leaf() - 1, 0, 10); return 0; }
int main(void) {
  for (int i = 0; i < 300; i++) {
    memset(left(1 + i % 3 * 64) - 4, 0, 9);
    memset(right(1 + i % 5 * 64) - 4, 0, 9);
  }
  qsort((int[]){1, 2}, 2, sizeof(int), sort);
}";

fn allocation_stacks_are_right_without_frame_pointers() {
    let scratch = Scratch::with_app(LOOKALIKES, &["-O2", "-fomit-frame-pointer"]);
    scratch.run(&["--on-error", "clamp"], &["./app"]).exits(FINDINGS_STATUS);
    let report = scratch.report();
    let found: Vec<_> = items(&report["findings"])
        .iter()
        .map(|finding| (lines(&finding["object"]["allocated"]), finding["count"].as_u64().unwrap()))
        .collect();
    assert_eq!(found, [(vec![3, 4, 5, 6, 11], 300), (vec![3, 4, 5, 7, 12], 300), (vec![3, 8, 14], 1)]);
}
