//! What `cutrace hunt` does that a case's header cannot say.

use std::io::Write;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{CUTRACE, Done, FINDINGS_STATUS, OVERFLOW, Scratch, Started, TRACES, finish, items, works};

tests![
    an_unset_byte_among_ten_thousand_stacks_takes_under_sixty_runs,
    every_run_gets_stdin_from_a_file_or_from_a_pipe_that_stays_open,
    a_named_file_is_compared_in_a_child_with_no_environment,
    members_are_named_however_the_block_was_allocated,
    a_block_of_unknown_type_gets_no_member,
    an_overflow_and_two_unset_bytes_are_three_findings,
    a_result_that_varies_by_itself_is_told_so,
    a_need_for_alignment_is_told_so,
    a_finding_that_does_not_repeat_stays_out_of_the_folder,
    a_loop_without_end_is_a_result,
    the_limit_on_runs_says_what_is_left,
    an_interruption_keeps_what_was_confirmed,
    bad_usage_is_named,
    a_run_without_findings_suggests_a_hunt,
    perl_is_not_accused if works(&["perl", "--version"]),
];

/// Counts its runs in the file `runs`.
const COUNT_RUN: &str =
    r#"long count_run(void) { FILE *f = fopen("runs", "a"); fputc('.', f); long n = ftell(f); fclose(f); return n; }"#;

fn hunt(scratch: &Scratch, options: &[&str], program: &[&str]) -> Done {
    scratch.cutrace(&[&["hunt", "-o", TRACES], options, &["--"], program].concat())
}

fn findings(scratch: &Scratch, field: &str) -> Vec<Value> {
    items(&scratch.report()["findings"]).iter().map(|finding| finding[field].clone()).collect()
}

fn runs(scratch: &Scratch) -> u64 {
    scratch.path("runs").metadata().unwrap().len()
}

fn an_unset_byte_among_ten_thousand_stacks_takes_under_sixty_runs() {
    let source = "volatile int turn;
        __attribute__((noinline)) char *down(unsigned path) {
          char *block;
          if (path < 2) block = malloc(200), turn = 0;
          else if (path % 2) block = down(path / 2), turn = 1;
          else turn = 2, block = down(path / 2), turn = 3;
          return block;
        }
        int main(void) {
          count_run();
          for (unsigned path = 16384; path < 16384 + 10000; path++) {
            volatile char *block = down(path);
            if (path == 23456) puts(block[137] ? \"set\" : \"clear\");
            free((char *)block);
          }
        }";
    let scratch = Scratch::with_app(&format!("{COUNT_RUN}{source}"), &[]);
    hunt(&scratch, &[], &["./app"]).exits(FINDINGS_STATUS).says("among 10,0");
    assert_eq!(findings(&scratch, "offset"), [137]);
    assert!(runs(&scratch) <= 60, "{} runs", runs(&scratch));
}

fn every_run_gets_stdin_from_a_file_or_from_a_pipe_that_stays_open() {
    let source =
        r#"int main(void) { int at = 0; scanf("%d", &at); printf("%d\n", ((volatile char *)malloc(9))[at]); }"#;
    let scratch = Scratch::with_app(source, &[]);
    let command = || scratch.command(&[CUTRACE, "hunt", "-o", TRACES, "./app"]);
    scratch.write("input", "5\n");
    finish(command().stdin(std::fs::File::open(scratch.path("input")).unwrap())).exits(FINDINGS_STATUS);
    assert_eq!(findings(&scratch, "offset"), [5]);

    scratch.remove_traces();
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"7\n").unwrap();
    let done = finish(command().stdin(reader)).exits(FINDINGS_STATUS);
    assert_eq!((findings(&scratch, "offset"), done.stdout.lines().count()), (vec![7.into()], 1));
}

fn a_named_file_is_compared_in_a_child_with_no_environment() {
    let source = r#"struct header { char tag; int length; };
        int main(void) {
          struct header *header = malloc(sizeof *header);
          header->tag = 'h', header->length = 1;
          fwrite(header, sizeof *header, 1, fopen("saved", "w"));
        }"#;
    let scratch = Scratch::with_app(source, &[]);
    hunt(&scratch, &[], &["./app"]).exits(0).says("no confirmed findings");
    hunt(&scratch, &["--compare", "saved"], &["env", "-i", "./app"]).exits(FINDINGS_STATUS).says("line 1 of saved is");
    assert_eq!(findings(&scratch, "member"), ["padding in header"]);
}

fn members_are_named_however_the_block_was_allocated() {
    let source = "#include <memory>
        #include <vector>
        struct Point { int x, y; };
        struct Base { Point corners[2]; };
        struct Shape : Base { Shape() {} int id; };
        struct Scene { Shape *first; };
        __attribute__((noinline)) void *xmalloc(size_t size) { void *block = malloc(size); if (!block) abort(); return block; }
        __attribute__((noinline)) int look(volatile Shape *shape) { return shape->corners[1].y != 0; }
        int main(int, char **arguments) {
          Scene scene;
          switch (*arguments[1]) {
            case 'n': return look(new Shape);
            case 's': return look(std::make_shared<Shape>().get());
            case 'v': return look(&std::vector<Shape>(3)[2]);
          }
          scene.first = (Shape *)xmalloc(20);
          return look(scene.first);
        }";
    let scratch = Scratch::new();
    scratch.compile("g++", "app.cpp", source, &["-O2"]);
    for (way, element) in [("new", ""), ("shared", ""), ("vector", ", in element 2"), ("wrapper", "")] {
        hunt(&scratch, &[], &["./app", way]).exits(FINDINGS_STATUS);
        assert_eq!(findings(&scratch, "member"), [format!("Shape::corners[1].y{element}")], "{way}");
        scratch.remove_traces();
    }
}

fn a_block_of_unknown_type_gets_no_member() {
    let source = "struct buffer { volatile char *bytes; long length; };
        __attribute__((noinline)) struct buffer *make(void) {
          struct buffer *made = calloc(1, sizeof *made);
          made->bytes = malloc(16);
          return made;
        }
        int main(void) { struct buffer *buffer = make(); return buffer->bytes[8] != 0; }";
    let scratch = Scratch::with_app(source, &[]);
    hunt(&scratch, &[], &["./app"]).exits(FINDINGS_STATUS);
    assert_eq!(findings(&scratch, "member"), [Value::Null]);
}

fn an_overflow_and_two_unset_bytes_are_three_findings() {
    let source = r#"int main(void) {
          volatile char *one = malloc(8);
          volatile char *other = malloc(8);
          strcpy(malloc(3), "abc");
          printf("%d\n%d\n", one[2], other[6]);
        }"#;
    let scratch = Scratch::with_app(source, &[]);
    hunt(&scratch, &[], &["./app"]).exits(FINDINGS_STATUS).says("3 confirmed findings");
    let mut offsets = findings(&scratch, "offset");
    offsets.sort_by_key(Value::as_i64);
    assert_eq!((offsets, findings(&scratch, "count")), ([0, 2, 6].map(Value::from).into(), vec![1.into(); 3]));
}

fn a_result_that_varies_by_itself_is_told_so() {
    // The last ones look repeatable at first, and then change when the patterns begin.
    for value in ["run", "run % 2", "run > 6", "run > 6 && run % 2", "run == 7 || run > 8 && run % 4 < 2"] {
        let main = format!(r#"int main(void) {{ long run = count_run(); printf("%ld\n", (long)({value})); }}"#);
        let scratch = Scratch::with_app(&format!("{COUNT_RUN}{main}"), &[]);
        hunt(&scratch, &[], &["./app"]).exits(0).says("varies by itself");
        assert!(findings(&scratch, "kind").is_empty(), "{value}");
    }
}

fn a_need_for_alignment_is_told_so() {
    let scratch = Scratch::with_app("int main(void) {\n return (long)malloc(20) % 8; }", &[]);
    hunt(&scratch, &[], &["./app"]).exits(0).says("needs malloc's alignment").says("app.c:2 need it");
}

fn a_finding_that_does_not_repeat_stays_out_of_the_folder() {
    let main = r#"int main(void) { if (count_run() == 1) strcpy(malloc(3), "abc"); }"#;
    let scratch = Scratch::with_app(&format!("{COUNT_RUN}{main}"), &[]);
    hunt(&scratch, &[], &["./app"]).exits(0).says("Seen in one run and not confirmed: strcpy writes 4 bytes");
    scratch.cutrace(&["report", TRACES]).exits(0);
}

fn a_loop_without_end_is_a_result() {
    // It writes without end, so that the test need not wait for a clock.
    let source = "int main(void) {
          volatile char *again = malloc(1);
          while (*again == -1) ftruncate(1, 100 << 20), pause();
        }";
    let scratch = Scratch::with_app(source, &[]);
    hunt(&scratch, &[], &["./app"]).exits(FINDINGS_STATUS).says("the program does not end");
}

fn the_limit_on_runs_says_what_is_left() {
    let scratch = Scratch::with_app(
        &format!("{COUNT_RUN}int main(void) {{ printf(\"%d\", count_run() * *(char *)malloc(1)); }}"),
        &[],
    );
    let done = hunt(&scratch, &["--max-runs", "9"], &["./app"]).exits(0);
    done.says("--max-runs raises it").says("the cause was not found").says("run 9 of at most 9");
    assert_eq!(runs(&scratch), 9);
}

fn an_interruption_keeps_what_was_confirmed() {
    let source = OVERFLOW.replace("return !copy(\"hello world\");", "copy(\"hello\"); if (count_run() == 3) pause();");
    let scratch = Scratch::with_app(&format!("{COUNT_RUN}{source}"), &[]);
    let mut started = Started::new(&mut scratch.command(&[CUTRACE, "hunt", "-o", TRACES, "./app"]));
    started.wait_for("run 3 of");
    started.signal(Signal::TERM);
    assert_eq!(started.wait().says("interrupted").says("not tried").status.code(), None);
    assert_eq!(findings(&scratch, "kind"), ["overflow"]);
}

fn bad_usage_is_named() {
    let scratch = Scratch::with_app("int main(void) {}", &["-static"]);
    hunt(&scratch, &[], &["./app"]).exits(2).says("statically linked");
    hunt(&scratch, &[], &["./absent"]).exits(2).says("cannot run ./absent");
    hunt(&scratch, &["--timeout", "soon"], &["true"]).exits(2).says("a number of seconds");
    hunt(&scratch, &["--timeout", "0.1"], &["sleep", "100"]).exits(2).says("within --timeout");
    hunt(&scratch, &["--compare", "."], &["true"]).exits(2).says("cannot compare .");
    scratch.cutrace(&["hunt", "--help"]).exits(0).says("runs many times");
}

fn a_run_without_findings_suggests_a_hunt() {
    let scratch = Scratch::new();
    scratch.run(&[], &["true"]).exits(0).says("cutrace hunt");
    scratch.cutrace(&["report", TRACES]).exits(0).says("cutrace hunt");
}

fn perl_is_not_accused() {
    let script = r#"my %h; $h{$_ % 97} .= sprintf("%x", $_) for 1..2000; print join "\n", sort values %h"#;
    hunt(&Scratch::new(), &[], &["perl", "-e", script]).exits(0).says("no unset byte");
}
