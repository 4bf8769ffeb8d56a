//! The HTML report, as a file and in a real browser.

use crate::support::{FINDINGS_STATUS, Scratch, TRACES, works};

tests![
    a_programs_text_stays_text,
    the_page_works_in_a_browser_under_its_policy if works(&["chromium", "--version"]),
];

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
    scratch.cutrace(&["report", "--format", "html", "-o", "page.html", TRACES]).exits(FINDINGS_STATUS);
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

fn the_page_works_in_a_browser_under_its_policy() {
    let scratch = with_page();
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --enable-logging=stderr --user-data-dir=profile --dump-dom";
    let mut words: Vec<_> = ["chromium"].into_iter().chain(flags.split_whitespace()).collect();
    // Chromium does not start its sandbox as root.
    words.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    let address = format!("file://{}", scratch.path("page.html").display());
    let done = scratch.exec(&[&words[..], &[&address]].concat()).exits(0);
    // A refused style or script, like an exception, shows in the console.
    assert!(!done.stderr.contains("CONSOLE"), "{}", done.stderr);
    done.says(">main</button>").says(">&lt;!--&lt;script&gt;&lt;b id=planted&gt;</button>");
}
