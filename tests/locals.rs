//! Exact bounds of local variables, from each compiler's debug information at each level.

use libtest_mimic::Trial;

use crate::support::{FINDINGS_STATUS, Scratch, items, trial, works};

const PRELUDE: &str = "
    #include <alloca.h>
    static volatile size_t none;
    __attribute__((noinline)) static void keep(void *block) { __asm__ volatile(\"\" :: \"r\"(block) : \"memory\"); }
    __attribute__((noinline)) static void fill(void *block, size_t size) { memset(block, 1, size + none); keep(block); }
    #define APART __attribute__((noinline)) static void
    #define INLINE __attribute__((always_inline)) static inline void\n";

/// Each overrun ends in padding or in a guard on either side, so the program survives it.
const FAULTY: &str = "
    APART plain(void) { char low[64], name[20], high[64]; keep(low); keep(high); fill(name, 21); keep(low); keep(high); }
    INLINE inner(void) { short table[3][4]; fill(&table[1], 18); keep(table); }
    APART inlined(void) { char low[64]; keep(low); inner(); keep(low); }
    APART structure(void) { char low[64]; struct { int a[5]; } pair; char high[64]; keep(low); keep(high); fill(&pair, 24); keep(low); keep(high); }
    APART fatal(void) { char field[32]; fill(field + 2, 300); keep(field); }
    int main(void) { plain(); inlined(); structure(); fatal(); }";

const CORRECT: &str = "
    struct Big { char text[200]; Big() { fill(text, sizeof text); } };
    APART scopes(int which) { if (which) { char small[8]; fill(small, 8); } else { char large[300]; fill(large, 300); } }
    APART temporary(void) { char early[40]; keep(Big().text); char late[8]; fill(early, 40); fill(late, 8); }
    APART variable(size_t size) { char fixed[8], sized[size]; fill(sized, size); fill(alloca(size), size); fill(fixed, 8); }
    APART by_value(Big big) { fill(&big, sizeof big); }
    APART members(void) { struct { char a[4], b[40]; } both; fill(both.a, sizeof both); }
    APART aligned(void) { alignas(128) char wide[128]; char other[24]; fill(wide, 128); fill(other, 24); }
    APART marker(void) { static char copy[256]; int mark; memcpy(copy, &mark, sizeof copy + none); keep(copy); }
    int main() { char room[512]; keep(room); scopes(none); scopes(!none); temporary(); variable(500 + none); by_value(Big()); members(); aligned(); marker(); keep(room); }";

pub fn trials() -> Vec<Trial> {
    let levels: [&[&str]; 4] = [&["-O0"], &["-O2"], &["-O2", "-gdwarf-4"], &["-O2", "-fno-omit-frame-pointer"]];
    let mut trials = Vec::new();
    for compiler in ["g++", "clang++"] {
        let is_missing = !works(&[compiler, "--version"]);
        for flags in levels {
            let name = |test| format!("locals::{test}::{compiler}{}", flags.concat());
            let faulty = trial(name("overruns_are_named"), move || overruns_are_named(compiler, flags));
            let correct = trial(name("doubt_is_no_finding"), move || {
                _ = build(compiler, CORRECT, flags).run(&[], &["./app"]).exits(0)
            });
            trials.extend([faulty, correct].map(|trial| trial.with_ignored_flag(is_missing)));
        }
    }
    trials
}

fn build(compiler: &str, source: &str, flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(compiler, "app.cpp", &format!("{PRELUDE}{source}"), &[flags, &["-fno-stack-protector"]].concat());
    scratch
}

fn overruns_are_named(compiler: &str, flags: &[&str]) {
    let scratch = build(compiler, FAULTY, flags);
    scratch.run(&["--on-error", "clamp"], &["./app"]).exits(FINDINGS_STATUS);
    let describe = |finding: &serde_json::Value| {
        format!("{} {} {}+{}", finding["object"]["name"], finding["object"]["size"], finding["offset"], finding["size"])
    };
    let found: Vec<_> = items(&scratch.report()["findings"]).iter().map(describe).collect();
    assert_eq!(found, [r#""name" 20 0+21"#, r#""table" 24 8+18"#, r#""pair" 20 0+24"#, r#""field" 32 2+300"#]);
}
