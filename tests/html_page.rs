//! The HTML report, as a file and in a real browser.

mod browser;
mod tasks;
mod visitor;

use serde_json::json;

use crate::support::needs::{Need, tool};
use crate::support::{FINDINGS_STATUS, Scratch, TRACES, repository};
use visitor::{DESKTOP, Input, PHONE, Visitor};

tests![
    a_programs_text_stays_text,
    a_programs_text_stays_text_in_a_browser if chromium(),
    the_main_tasks_can_be_done_by_mouse if chromium(),
    the_main_tasks_can_be_done_by_keyboard if chromium(),
    the_main_tasks_can_be_done_by_touch if chromium(),
    thousands_of_findings_and_processes_can_be_navigated if chromium(),
    the_page_can_be_read_without_its_script if chromium(),
    a_python_finding_shows_the_scripts_line if chromium().and_then(|()| tool(&[PYTHON, "--version"])),
];

const PYTHON: &str = "/usr/bin/python3";

fn chromium() -> Need {
    tool(&["chromium", "--version"])
}

/// Turns what has been recorded into a page.
fn write_page(scratch: &Scratch, name: &str) {
    scratch.cutrace(&["report", "--format", "html", "-o", name, TRACES]).exits(FINDINGS_STATUS);
    scratch.remove_traces();
}

/// Markup in the source, in the offending string, and in the program's name and arguments.
fn with_page() -> Scratch {
    let source = "__attribute__((noinline)) char *copy(const char *text) {
      return strcpy(malloc(8), text) + 1; // </pre><b id=planted>
    }
    int main(int count, char **arguments) { puts(copy(arguments[1])); }";
    let scratch = Scratch::with_app(source, &[]);
    let program = "./<!--<script><b id=planted>";
    std::fs::rename(scratch.path("app"), scratch.path(program)).unwrap();
    scratch.run(&[], &[program, "</script><b id=planted>"]).exits(FINDINGS_STATUS);
    write_page(&scratch, "page.html");
    scratch
}

fn a_programs_text_stays_text() {
    let page = std::fs::read_to_string(with_page().path("page.html")).unwrap();
    for text in
        ["default-src 'none'", "&lt;/script&gt;&lt;b id=planted&gt;", "// &lt;/pre&gt;", "16 bytes past the end"]
    {
        assert!(page.contains(text), "no {text:?} in {page}");
    }
    for text in ["<b id=planted", "<!--", "://", " src="] {
        assert!(!page.contains(text), "{text:?} in {page}");
    }
}

fn a_programs_text_stays_text_in_a_browser() {
    let scratch = with_page();
    let mut visitor = Visitor::new(&scratch);
    visitor.open("page.html");
    visitor.sees("#flame button", "main");
    visitor.sees("#flame-caption", "heap of <!--<script><b id=planted> (pid");
    assert_eq!(visitor.browser.evaluate("document.getElementById('planted')"), json!(null));
}

fn with_host_page() -> Scratch {
    let scratch = Scratch::with_app(include_str!("programs/many_faults.c"), &[]);
    scratch.run(&[], &["./app", &"--long-option".repeat(30), tasks::LAST_ARGUMENT]).exits(FINDINGS_STATUS);
    write_page(&scratch, "host.html");
    scratch
}

fn do_the_main_tasks(input: Input, widths: &[u32]) {
    let scratch = with_host_page();
    let [build, source] = ["tests/cuda/stand-in/build", "tests/programs/host_and_device.c"].map(repository);
    scratch.exec(&[build.to_str().unwrap(), "."]).exits(0);
    scratch.compile("gcc", "gpu.c", &format!("#include {source:?}"), &["-L.", "-lcuda"]);
    scratch.run(&[], &["env", "LD_LIBRARY_PATH=.", "./gpu"]).exits(FINDINGS_STATUS);
    write_page(&scratch, "gpu.html");
    let mut visitor = Visitor::new(&scratch);
    for width in widths {
        visitor.switch_to(input, *width);
        tasks::all(&mut visitor);
    }
}

fn the_main_tasks_can_be_done_by_mouse() {
    do_the_main_tasks(Input::Mouse, &[DESKTOP, PHONE]);
}

fn the_main_tasks_can_be_done_by_keyboard() {
    do_the_main_tasks(Input::Keyboard, &[DESKTOP, PHONE]);
}

fn the_main_tasks_can_be_done_by_touch() {
    do_the_main_tasks(Input::Touch, &[PHONE]);
}

fn thousands_of_findings_and_processes_can_be_navigated() {
    let overflows = "strcpy(malloc(8), \"</noscript><b id=planted>\");\n".repeat(3);
    let parts: String = (0..1333).map(|part| format!("void part_{part}(void) {{\n{overflows}}}\n")).collect();
    let calls: String = (0..1333).map(|part| format!("part_{part}();\n")).collect();
    let children = "for (int child = 1; child < 1000; child++) {
      if (fork() == 0) {
        char *block = malloc(child);
        free(block), free(block);
        _exit(child == 777 ? 3 : 0);
      }
      wait(NULL);
    }";
    let scratch = Scratch::with_app(&format!("{parts}int main(void) {{\n{children}\n{calls}}}"), &["-O0"]);
    scratch.preload(&[], &["./app"]).exits(0);
    write_page(&scratch, "crowd.html");
    let mut visitor = Visitor::new(&scratch);
    visitor.switch_to(Input::Keyboard, DESKTOP);
    visitor.open("crowd.html");
    tasks::in_a_crowd(&mut visitor);
    visitor.switch_to(Input::Mouse, PHONE);
    visitor.open("crowd.html#finding-4000");
    visitor.has_in_view("#findings [open] > summary", "#4000");
    visitor.activate("#findings button", "all");
    tasks::in_a_crowd(&mut visitor);
}

fn the_page_can_be_read_without_its_script() {
    let scratch = with_host_page();
    let mut visitor = Visitor::new(&scratch);
    visitor.browser.call("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    visitor.open("host.html");
    let text = visitor.browser.evaluate("document.body.innerText");
    for part in ["#20 · recall_5", "load_images", "died of SIGTERM", "The flame graph needs JavaScript"] {
        assert!(text.as_str().unwrap().contains(part), "no {part:?} in {text}");
    }
}

fn a_python_finding_shows_the_scripts_line() {
    let scratch = Scratch::new();
    let script = "import ctypes
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
def load(): return libc.malloc(50 << 20)
def clear(): ctypes.memset(libc.malloc(8), 0, 9)
load()
clear()";
    scratch.write("script.py", script);
    scratch.run(&[], &[PYTHON, "script.py"]).exits(FINDINGS_STATUS);
    write_page(&scratch, "page.html");
    let mut visitor = Visitor::new(&scratch);
    visitor.switch_to(Input::Mouse, PHONE);
    visitor.open("page.html");
    visitor.sees("#findings .site", "clear python");
    visitor.sees("#findings .here", "ctypes.memset(libc.malloc(8), 0, 9)");
    assert_eq!(visitor.texts("#memory td.text")[0], "load script.py:4");
    visitor.sees("#flame button", "load · 50.00 MiB");
    assert!(!visitor.texts("#findings").concat().contains("_PyEval"));
    visitor.activate("#findings .stack > summary", "frames");
    visitor.sees("#findings", "_PyEval");
    visitor.sees_nothing_cut();
}
