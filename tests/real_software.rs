//! A quick sample of `scripts/real-software`: the same output as without cutrace, and no finding.

use crate::support::{Scratch, items, works};

tests![
    python_with_threads_and_children if works(&["python3", "--version"]),
    perl if works(&["perl", "--version"]),
    git if works(&["git", "--version"]),
    a_parallel_make if works(&["make", "--version"]),
    node if works(&["node", "--version"]),
];

/// Each of these programs makes many more calls than this.
const FEWEST_EVENTS: u64 = 200;

/// Also checks that `program`, and not merely the shell that starts it, was traced.
fn same_as_bare(program: &str, script: &str) {
    let bare = Scratch::new().exec(&["sh", "-ec", script]).exits(0).stdout;
    assert!(!bare.is_empty());
    let scratch = Scratch::new();
    assert_eq!(scratch.run(&[], &["sh", "-ec", script]).exits(0).stdout, bare);
    let report = scratch.report();
    let is_traced = |process: &serde_json::Value| {
        let name = process["command"][0].as_str().and_then(|path| path.rsplit('/').next());
        name.is_some_and(|name| name.starts_with(program)) && process["events"].as_u64() >= Some(FEWEST_EVENTS)
    };
    assert!(items(&report["processes"]).iter().any(is_traced), "{program} was not traced: {:#}", report["processes"]);
}

fn python_with_threads_and_children() {
    same_as_bare(
        "python",
        "PYTHONMALLOC=malloc python3 -X faulthandler -c '
import concurrent.futures, ctypes, decimal, json, multiprocessing, subprocess, zlib
work = lambda n: zlib.crc32(json.dumps([str(decimal.Decimal(i).sqrt()) for i in range(n)]).encode())
print(list(concurrent.futures.ThreadPoolExecutor(4).map(work, range(500, 508))))
print(multiprocessing.get_context(\"fork\").Pool(2).map(abs, [-1, -2]), subprocess.check_output([\"echo\", \"child\"]))
print(ctypes.CDLL(None).strlen(b\"four\"))'",
    );
}

fn perl() {
    same_as_bare(
        "perl",
        r#"perl -MPOSIX -e 'my %h; $h{$_ % 97} .= sprintf("%x", $_) for 1..20000; print length(join "", sort values %h), strftime("%Y", gmtime 0), `echo child`'"#,
    );
}

fn git() {
    same_as_bare(
        "git",
        "git init -q work; cd work; git config user.name test; git config user.email test@localhost
         for n in 1 2 3; do seq $n 3 9000 > file; git add file; git commit -qm $n; done
         git gc -q; git diff --stat HEAD~2; git rev-parse HEAD^{tree}",
    );
}

fn a_parallel_make() {
    same_as_bare(
        "cc1plus",
        r#"for n in 1 2 3; do echo "int f$n() { return $n; }" > f$n.cc; done
           echo 'int f1(), f2(), f3(); int main() { __builtin_printf("%d", f1() + f2() + f3()); }' > app.cc
           printf 'app: app.o f1.o f2.o f3.o\n\t$(CXX) $^ -o $@\n' > Makefile; make -s -j4; ./app"#,
    );
}

fn node() {
    same_as_bare(
        "node",
        r#"node -e 'let all = []; for (let i = 0; i < 1e5; i++) all.push({ i }); require("zlib").gzip(JSON.stringify(all), (_, packed) => console.log(packed.length))'"#,
    );
}
