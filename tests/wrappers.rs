//! Bugs stay apart when their blocks come through one wrapper, and one bug stays one however it is reached.

use libtest_mimic::Trial;

use crate::support::needs::{self, trial_if};
use crate::support::{FINDINGS_STATUS, Scratch, TRACES, items, trial};

/// No name gives a wrapper away. Each wrapper has two bugs behind it, alike in all but their place in the source;
/// the second runs only with an argument.
const TWO_BUGS_EACH: &str = r#"
    #include <new>
    #define APART __attribute__((noinline)) static
    static volatile size_t none;
    struct Text { char *bytes; };
    APART char *checked(size_t size) { char *block = (char *)malloc(size); if (!block) { perror("no"); exit(1); } return block; }
    APART char *nested(size_t size) { char *block = checked(size); none = 0; return block; }
    APART char *jumping(size_t size) { return (char *)malloc(size); }
    __attribute__((always_inline)) static inline char *inlined(size_t size) { return checked(size); }
    APART char *cleared(size_t size) { char *block = checked(size); memset(block, 0, size); return block; }
    APART char *looped(size_t size) { volatile char *block = checked(size); while (size--) block[size] = 0; return (char *)block; }
    APART char *headed(size_t size) { size_t *block = (size_t *)checked(size); *block = size; return (char *)(block + 1); }
    APART char *aligned(size_t size) { void *block; return posix_memalign(&block, 64, size) ? 0 : (char *)block; }
    APART void prepare(Text *text, size_t size) { text->bytes = checked(size); }
    APART char *held(size_t size) { Text text; prepare(&text, size); return text.bytes; }
    APART char *array(size_t size) { return new char[size]; }
    #define BUG(name, wrapper, size, end, value) \
        APART void name() { volatile char *block = wrapper(size + none); block[end + none] = value; }
    #define BUGS(wrapper, size, end) BUG(wrapper##_1, wrapper, size, end, 1) BUG(wrapper##_2, wrapper, size, end, 2)
    BUGS(checked, 10, 10) BUGS(nested, 11, 11) BUGS(jumping, 12, 12) BUGS(inlined, 13, 13) BUGS(cleared, 14, 14)
    BUGS(looped, 15, 15) BUGS(headed, 16, 8) BUGS(aligned, 17, 17) BUGS(held, 18, 18) BUGS(array, 19, 19)
    APART void clear(char *block) { memset(block, 0, 21 + none); none = 0; }
    APART void shared_1() { clear(checked(20 + none)); none = 0; }
    APART void shared_2() { clear(checked(20 + none)); none = 0 * none; }
    #define ALL(n) checked_##n(), nested_##n(), jumping_##n(), inlined_##n(), cleared_##n(), looped_##n(), \
        headed_##n(), aligned_##n(), held_##n(), array_##n(), shared_##n()
    int main(int count, char **) { ALL(1); if (count > 1) ALL(2); return none; }"#;

/// Each bug is reached from a loop, from two other lines, by recursion and on several threads.
const ONE_BUG_EACH: &str = r#"
    #define APART __attribute__((noinline)) static
    static volatile size_t none;
    APART char *checked(size_t size) { char *block = (char *)malloc(size); if (!block) exit(1); return block; }
    APART void stores(void) { volatile char *block = checked(10 + none); block[10 + none] = 1; }
    APART char *returns(void) { volatile char *block = checked(11 + none); block[11 + none] = 1; return (char *)block; }
    APART char *copies(void) { char *block = checked(12 + none); memset(block, 0, 13 + none); none = 0; return block; }
    APART void fill(volatile char *block) { block[13 + none] = 1; }
    APART void delegates(void) { char *block = checked(13 + none); fill(block); free(block); }
    #define ALL stores(), free(returns()), free(copies()), delegates(), none = 0
    APART void recurse(int depth) { if (depth) recurse(depth - 1); ALL; }
    APART void *work(void *) { for (int turn = 0; turn < 3 + none; turn++) ALL; return 0; }
    int main() {
        ALL;
        ALL;
        recurse(3 + none);
        work(0);
        pthread_t threads[4];
        for (pthread_t &thread : threads) pthread_create(&thread, 0, work, 0);
        for (pthread_t thread : threads) pthread_join(thread, 0);
    }"#;

pub fn trials() -> Vec<Trial> {
    let builds: [(&str, &[&str]); 6] = [
        ("g++", &["-O0"]),
        ("g++", &["-O0", "-s"]),
        ("g++", &["-O2"]),
        ("g++", &["-O2", "-s"]),
        ("clang++", &["-O2"]),
        ("clang++", &["-O2", "-s"]),
    ];
    let mut trials =
        vec![trial("wrappers::rules_outlast_an_edit_and_a_packing".into(), rules_outlast_an_edit_and_a_packing)];
    for (compiler, flags) in builds {
        let name = |test| format!("wrappers::{test}::{compiler}{}", flags.concat());
        let need = move || needs::tool(&[compiler, "--version"]);
        trials.push(trial_if(name("two_bugs_stay_two"), need, move || two_bugs_stay_two(compiler, flags)));
        trials.push(trial_if(name("one_bug_stays_one"), need, move || one_bug_stays_one(compiler, flags)));
    }
    trials
}

/// The size of each finding's block, with the finding's count.
fn sizes_and_counts(scratch: &Scratch, options: &[&str]) -> Vec<(u64, u64)> {
    let report = scratch.report_with(options);
    let pair = |each: &serde_json::Value| (each["object"]["size"].as_u64().unwrap(), each["count"].as_u64().unwrap());
    let mut pairs: Vec<_> = items(&report["findings"]).iter().map(pair).collect();
    pairs.sort();
    pairs
}

fn accept_findings(scratch: &Scratch) {
    scratch.write("rules", scratch.cutrace(&["report", "--format", "suppressions", TRACES]).stdout);
    scratch.remove_traces();
}

fn two_bugs_stay_two(compiler: &str, flags: &[&str]) {
    let scratch = Scratch::new();
    scratch.compile(compiler, "app.cpp", TWO_BUGS_EACH, flags);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    accept_findings(&scratch);
    scratch.preload(&[], &["./app", "both"]);
    let each_once: Vec<_> = (10..=20).map(|size| (size, 1)).collect();
    assert_eq!(sizes_and_counts(&scratch, &[]), each_once.iter().flat_map(|each| [*each; 2]).collect::<Vec<_>>());
    assert_eq!(sizes_and_counts(&scratch, &["--suppress", "rules"]), each_once);
}

fn one_bug_stays_one(compiler: &str, flags: &[&str]) {
    let scratch = Scratch::new();
    scratch.compile(compiler, "app.cpp", ONE_BUG_EACH, flags);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    assert_eq!(sizes_and_counts(&scratch, &[]), [(10, 21), (11, 21), (12, 21), (13, 21)]);
}

fn rules_outlast_an_edit_and_a_packing() {
    let scratch = Scratch::new();
    scratch.compile("g++", "app.cpp", ONE_BUG_EACH, &["-O0"]);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    accept_findings(&scratch);
    scratch.compile("g++", "app.cpp", &ONE_BUG_EACH.replace("; ", ";\n"), &["-O1"]);
    scratch.preload(&[], &["./app"]);
    scratch.cutrace(&["report", "--suppress", "rules", TRACES]).exits(0).says("no findings, 4 suppressed");

    let text = scratch.cutrace(&["report", TRACES]).says("| APART void stores(void)").stdout;
    scratch.cutrace(&["pack", "--with-symbols", TRACES]).exits(0);
    ["app", "app.cpp"].into_iter().for_each(|file| std::fs::remove_file(scratch.path(file)).unwrap());
    assert_eq!(scratch.cutrace(&["report", TRACES]).stdout, text);
}
