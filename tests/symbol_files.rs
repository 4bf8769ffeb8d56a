//! Where symbols come from, and that they never come from the wrong file.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::Value;

use crate::support::{CUTRACE, FINDINGS_STATUS, OVERFLOW, Scratch, TRACES, finish, items, works};

tests![
    a_changed_binary_gives_no_lines,
    split_debug_files_are_found,
    a_split_debug_file_gives_globals_their_bounds,
    debuginfod_is_asked_only_when_set_up if has_debuginfod_client(),
    a_packed_trace_can_stand_alone,
    inlined_frames_are_demangled,
    a_tail_call_is_restored_only_when_certain,
];

fn has_debuginfod_client() -> bool {
    let listing = std::process::Command::new("/sbin/ldconfig").arg("-p").output();
    listing.is_ok_and(|listing| String::from_utf8_lossy(&listing.stdout).contains("libdebuginfod.so.1"))
}

fn top_frame(report: &Value) -> &Value {
    &report["findings"][0]["stack"][0]
}

fn split(scratch: &Scratch) {
    scratch.exec(&["objcopy", "--only-keep-debug", "--compress-debug-sections", "app", "app.dbg"]).exits(0);
    scratch.exec(&["objcopy", "--strip-all", "--add-gnu-debuglink=app.dbg", "app"]).exits(0);
}

fn move_file(scratch: &Scratch, from: &str, to: &str) {
    std::fs::create_dir_all(scratch.path(to).parent().unwrap()).unwrap();
    std::fs::rename(scratch.path(from), scratch.path(to)).unwrap();
}

fn a_changed_binary_gives_no_lines() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::with_app(OVERFLOW, &[build_id]);
        scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS).says("2 | return strcpy(");
        move_file(&scratch, "app", "old/app");
        move_file(&scratch, "app.c", "sources/app.c");
        scratch.compile("gcc", "app.c", &format!("\n\nchar more[99] = {{1}};{OVERFLOW}"), &[build_id]);
        assert_eq!(top_frame(&scratch.report())["line"], Value::Null);
        scratch.cutrace(&["report", TRACES]).says("has changed since the recording").says("app+0x");
        scratch.cutrace(&["report", "--symbols", "old", "--sources", "sources", TRACES]).says("2 | return strcpy(");
    }
}

fn split_debug_files_are_found() {
    let linked = Scratch::with_app(OVERFLOW, &["-Wl,--build-id=none"]);
    split(&linked);
    linked.run(&[], &["./app"]).says("app.c:2");

    let scratch = Scratch::with_app(OVERFLOW, &["-Wl,--build-id=0x5be1c0de77"]);
    split(&scratch);
    move_file(&scratch, "app.dbg", "store/.build-id/5b/e1c0de77.debug");
    scratch.run(&[], &["./app"]).says("(no symbols; build id 5be1c0de)");
    std::fs::remove_file(scratch.path("app")).unwrap();
    for place in ["store", "store/.build-id/5b/e1c0de77.debug"] {
        assert_eq!(top_frame(&scratch.report_with(&["--symbols", place]))["line"], 2);
    }
}

fn a_split_debug_file_gives_globals_their_bounds() {
    let source = "char before[64], name[16], after[64]; int main(int c, char **v) { strcpy(name, v[1]); }";
    let scratch = Scratch::with_app(source, &[]);
    split(&scratch);
    scratch.run(&[], &["./app", "fifteen letters"]).exits(0);
    let done = scratch.run(&[], &["./app", "sixteen letters!"]).exits(FINDINGS_STATUS);
    done.says("strcpy writes 17 bytes into the 16-byte global `name`, 1 past its end");
}

fn debuginfod_is_asked_only_when_set_up() {
    let scratch = Scratch::with_app(OVERFLOW, &["-Wl,--build-id=0x5be1c0de77"]);
    split(&scratch);
    let debug = std::fs::read(scratch.path("app.dbg")).unwrap();
    std::fs::remove_file(scratch.path("app.dbg")).unwrap();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let request: String =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let is_ours = request.contains("/buildid/5be1c0de77/debuginfo");
            let (status, body) = if is_ours { ("200 OK", &debug[..]) } else { ("404 Not Found", &[][..]) };
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            client.write_all(&[head.as_bytes(), body].concat()).ok();
        }
    });
    scratch.run(&[], &["./app"]).says("no symbols");
    let mut command = scratch.command(&[CUTRACE, "report", TRACES]);
    command.env("DEBUGINFOD_URLS", url).env("DEBUGINFOD_CACHE_PATH", scratch.path("cache")).env("no_proxy", "*");
    finish(&mut command).says("app.c:2");
}

fn a_packed_trace_can_stand_alone() {
    let source =
        "int main(void) { char heading[64], unit[8];\n strcpy(unit, \"microseconds\"); strcpy(malloc(1), unit + 9); }";
    let scratch = Scratch::with_app(source, &["-O0"]);
    scratch.preload(&[], &["./app"]);
    let text = scratch.cutrace(&["report", TRACES]).says("`unit`").says("2 | strcpy(unit").stdout;
    for _ in 0..2 {
        scratch.cutrace(&["pack", "--with-symbols", TRACES]).exits(0);
        ["app", "app.c"].into_iter().for_each(|file| _ = std::fs::remove_file(scratch.path(file)));
        assert_eq!(scratch.cutrace(&["report", TRACES]).exits(FINDINGS_STATUS).stdout, text);
    }
}

fn inlined_frames_are_demangled() {
    let source = "namespace text { template <class T> __attribute__((always_inline)) inline void fill(T *to) { memset(to, 0, 9); } }
        int main() { text::fill(new int[2]); }";
    let scratch = Scratch::new();
    scratch.compile("g++", "app.cpp", source, &[]);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    let stack = &scratch.report()["findings"][0]["stack"];
    assert_eq!((&stack[0]["function"], &stack[0]["inlined"]), (&"text::fill<int>(int*)".into(), &true.into()));
    assert_eq!((&stack[1]["function"], &stack[1]["line"]), (&"main".into(), &2.into()));
}

fn a_tail_call_is_restored_only_when_certain() {
    let source = "__attribute__((noinline)) void *set(char *to) { return memset(to, 0, 9); }
        __attribute__((noinline)) void *pass(char *to) { return set(to + 1); }
        __attribute__((noinline)) void *either(char *to, int c) { return c ? pass(to) : memset(to, 1, 9); }
        __attribute__((noinline)) void *make(int size) { return malloc(size); }
        int main(int c, char **v) { char *volatile block = make(c + 3); pass(block); either(block, c); }";
    for compiler in ["gcc", "clang"].into_iter().filter(|compiler| works(&[compiler, "--version"])) {
        for version in ["-gdwarf-4", "-gdwarf-5"] {
            let scratch = Scratch::new();
            scratch.compile(compiler, "app.c", source, &["-O2", "-fPIC", version]);
            scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
            let lines = |finding: &Value| {
                let own = items(&finding["stack"])
                    .iter()
                    .filter(|frame| frame["file"] == scratch.path("app.c").to_str().unwrap());
                own.map(|frame| frame["line"].as_u64().unwrap()).collect::<Vec<_>>()
            };
            let stacks: Vec<_> = items(&scratch.report()["findings"]).iter().map(lines).collect();
            assert_eq!(stacks, [vec![1, 2, 5], vec![5]], "{compiler} {version}");
            assert_eq!(scratch.report()["findings"][0]["object"]["allocated"][0]["function"], "make");
        }
    }
}
