//! A quick sample of `scripts/real-software`: the same output as without cutrace, and no finding.

use crate::support::{Scratch, works};

tests![
    python_with_threads_and_children if works(&["python3", "--version"]),
    perl if works(&["perl", "--version"]),
    git if works(&["git", "--version"]),
    a_parallel_make if works(&["make", "--version"]),
    node if works(&["node", "--version"]),
];

fn same_as_bare(script: &str) {
    let bare = Scratch::new().exec(&["sh", "-ec", script]).exits(0).stdout;
    assert!(!bare.is_empty());
    assert_eq!(Scratch::new().run(&[], &["sh", "-ec", script]).exits(0).stdout, bare);
}

fn python_with_threads_and_children() {
    same_as_bare(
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
        r#"perl -MPOSIX -e 'my %h; $h{$_ % 97} .= sprintf("%x", $_) for 1..20000; print length(join "", sort values %h), strftime("%Y", gmtime 0), `echo child`'"#,
    );
}

fn git() {
    same_as_bare(
        "git init -q work; cd work; git config user.name test; git config user.email test@localhost
         for n in 1 2 3; do seq $n 3 9000 > file; git add file; git commit -qm $n; done
         git gc -q; git diff --stat HEAD~2; git rev-parse HEAD^{tree}",
    );
}

fn a_parallel_make() {
    same_as_bare(
        r#"for n in 1 2 3; do echo "int f$n() { return $n; }" > f$n.cc; done
           echo 'int f1(), f2(), f3(); int main() { __builtin_printf("%d", f1() + f2() + f3()); }' > app.cc
           printf 'app: app.o f1.o f2.o f3.o\n\t$(CXX) $^ -o $@\n' > Makefile; make -s -j4; ./app"#,
    );
}

fn node() {
    same_as_bare(
        r#"node -e 'let all = []; for (let i = 0; i < 1e5; i++) all.push({ i }); require("zlib").gzip(JSON.stringify(all), (_, packed) => console.log(packed.length))'"#,
    );
}
