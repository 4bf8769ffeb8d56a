//! Exact bounds of local variables, from each compiler's debug information at each level.

use libtest_mimic::Trial;

use crate::support::needs::{self, trial_if};
use crate::support::{FINDINGS_STATUS, Scratch, TRACES, items, trial};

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

/// A way to spread debug information: the compiler's flags, and a shell command to run afterwards.
type Scattering = (&'static [&'static str], &'static str);

const SPLIT: &str = "-gsplit-dwarf";
const TYPES: &str = "-fdebug-types-section";
const SCATTERINGS: [(&str, Scattering); 8] = [
    ("dwo-4", (&["-gdwarf-4", SPLIT], "")),
    ("dwo-5", (&["-gdwarf-5", SPLIT], "")),
    ("types-4", (&["-gdwarf-4", TYPES], "")),
    ("types-5", (&["-gdwarf-5", TYPES], "")),
    ("dwo-types-4", (&["-gdwarf-4", SPLIT, TYPES], "")),
    ("dwo-types-5", (&["-gdwarf-5", SPLIT, TYPES], "")),
    ("dwp-4", (&["-gdwarf-4", SPLIT, TYPES], "dwp -e app && rm *.dwo")),
    ("dwp-5", (&["-gdwarf-5", SPLIT], "llvm-dwp *.dwo -o app.dwp && rm *.dwo")),
];
/// dwz cannot read clang's DWARF 5.
const DWZ_GNU: Scattering = (&["-gdwarf-4"], "cp app twin && dwz -m shared.debug app twin");
const DWZ_5: Scattering = (&["-gdwarf-5"], "cp app twin && dwz -5 -m shared.debug app twin");

pub fn trials() -> Vec<Trial> {
    let levels: [&[&str]; 4] = [&["-O0"], &["-O2"], &["-O2", "-gdwarf-4"], &["-O2", "-fno-omit-frame-pointer"]];
    let mut trials = vec![trial("locals::what_is_missing_is_said".into(), what_is_missing_is_said)];
    for compiler in ["g++", "clang++"] {
        let need = move || needs::tool(&[compiler, "--version"]);
        for flags in levels {
            let name = |test| format!("locals::{test}::{compiler}{}", flags.concat());
            let faulty = move || overruns_are_named(&build(compiler, FAULTY, flags));
            let correct = move || _ = build(compiler, CORRECT, flags).run(&[], &["./app"]).exits(0);
            trials.push(trial_if(name("overruns_are_named"), need, faulty));
            trials.push(trial_if(name("doubt_is_no_finding"), need, correct));
        }
        let mut scatterings = Vec::from(SCATTERINGS);
        scatterings.push(("dwz-gnu", DWZ_GNU));
        scatterings.extend(Some(("dwz-5", DWZ_5)).filter(|_| compiler == "g++"));
        for (name, scattering) in scatterings {
            let test = move || overruns_are_named(&scatter(compiler, scattering));
            trials.push(trial_if(format!("locals::scattered::{compiler}-{name}"), need, test));
        }
    }
    trials
}

fn scatter(compiler: &str, (flags, command): Scattering) -> Scratch {
    let scratch = build(compiler, FAULTY, &[&["-O2"], flags].concat());
    scratch.exec(&["sh", "-c", command]).exits(0);
    scratch
}

fn what_is_missing_is_said() {
    let unchecked = "some local variables went unchecked";
    for (scattering, file) in [(SCATTERINGS[1].1, "*.dwo"), (DWZ_GNU, "shared.debug"), (DWZ_5, "shared.debug")] {
        let scratch = scatter("g++", scattering);
        scratch.exec(&["sh", "-c", &format!("mkdir elsewhere && mv {file} elsewhere")]).exits(0);
        scratch.run(&["--on-error", "clamp"], &["./app"]).says(unchecked).says(file.trim_start_matches('*'));
        let report = scratch.report_with(&["--symbols", "elsewhere"]);
        assert_eq!((items(&report["findings"]).len(), items(&report["notes"]).len()), (4, 0));
        scratch.cutrace(&["pack", "--with-symbols", TRACES]).exits(0);
        scratch.cutrace(&["report", TRACES]).says(unchecked);
    }
    let scratch = build("g++", CORRECT, &[]);
    scratch.write("noise", [0xfe; 64]);
    scratch.exec(&["objcopy", "--update-section", ".debug_abbrev=noise", "app"]).exits(0);
    scratch.run(&[], &["./app"]).exits(0).says(unchecked).says("cannot be read");
}

fn build(compiler: &str, source: &str, flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(compiler, "app.cpp", &format!("{PRELUDE}{source}"), &[flags, &["-fno-stack-protector"]].concat());
    scratch
}

fn overruns_are_named(scratch: &Scratch) {
    scratch.run(&["--on-error", "clamp"], &["./app"]).exits(FINDINGS_STATUS);
    let describe = |finding: &serde_json::Value| {
        format!("{} {} {}+{}", finding["object"]["name"], finding["object"]["size"], finding["offset"], finding["size"])
    };
    let report = scratch.report();
    assert_eq!(report["notes"], serde_json::json!([]));
    let found: Vec<_> = items(&report["findings"]).iter().map(describe).collect();
    assert_eq!(found, [r#""name" 20 0+21"#, r#""table" 24 8+18"#, r#""pair" 20 0+24"#, r#""field" 32 2+300"#]);
}
