//! What people come to the page for. `host.html` is of `many_faults.c`, and `gpu.html` of `host_and_device.c`.

use super::visitor::{Input, Visitor};

const FINDINGS: &str = "#findings .item > summary";
const PROCESSES: &str = "#processes .item > summary";
pub const LAST_ARGUMENT: &str = "the-last-argument";

pub fn all(visitor: &mut Visitor) {
    find_every_use_after_free(visitor);
    go_from_a_finding_to_its_process_and_back(visitor);
    follow_a_colleagues_link(visitor);
    see_which_children_failed(visitor);
    learn_who_held_the_memory(visitor);
    explore_the_flame_graph(visitor);
    look_at_device_memory(visitor);
}

fn find_every_use_after_free(visitor: &mut Visitor) {
    visitor.open("host.html");
    assert_eq!(visitor.texts("#findings [data-group]"), ["all 20", "overflow 14", "use-after-free 5", "double-free 1"]);
    assert_eq!(visitor.texts(FINDINGS).len(), 20);
    visitor.activate("#findings button", "use-after-free");
    assert_eq!(visitor.texts("#findings .badge"), ["use-after-free"; 5]);
    visitor.type_into("#findings input", "recall_4 MEMCPY");
    visitor.activate(FINDINGS, "recall_4");
    visitor.sees("#findings .here", "USE_AFTER_FREE");
    visitor.sees("#findings figcaption", "32 B of freed heap memory");
    visitor.activate("#findings button", "all");
    visitor.activate("#findings button", "Open all");
    assert_eq!(visitor.texts("#findings .body").len(), 20);
    visitor.sees_nothing_cut();
}

fn go_from_a_finding_to_its_process_and_back(visitor: &mut Visitor) {
    visitor.open("host.html");
    visitor.activate("#findings button", "double-free");
    visitor.activate(FINDINGS, "already been freed");
    visitor.activate("#findings .links a", "app (pid");
    visitor.has_in_view("#processes [open] > summary", "exited with 3");
    visitor.activate("#processes dd > a", "app (pid");
    visitor.activate("#processes a", "List all 19 findings");
    assert_eq!(visitor.texts(FINDINGS).len(), 19);
    visitor.sees("#findings .count", "19 matching, out of 20, for app (pid");
    visitor.back();
    visitor.has_in_view("#processes a", "List all 19 findings");
    assert_eq!(visitor.texts("#findings .badge"), ["double-free"]);
    // The filter hides this one.
    visitor.activate("#processes a", "#2 overflow in name_1");
    visitor.has_in_view("#findings [open] > summary", "#2 · name_1");
}

fn follow_a_colleagues_link(visitor: &mut Visitor) {
    visitor.open("host.html#finding-20");
    visitor.has_in_view("#findings [open] > summary", "recall_5");
    visitor.open("host.html");
    visitor.activate(FINDINGS, "name_2");
    visitor.activate(".permalink", "");
    assert_eq!(visitor.browser.evaluate("location.hash"), "#finding-3");
}

fn see_which_children_failed(visitor: &mut Visitor) {
    visitor.open("host.html");
    let fates = [
        ("1 process died of a signal", "died of SIGTERM"),
        ("1 process exited with an error", "exited with 3"),
        ("1 process left no exit status", "killed or still running"),
    ];
    for (alert, badge) in fates {
        visitor.activate("header a", alert);
        assert_eq!(visitor.texts(PROCESSES).len(), 1);
        visitor.has_in_view("#processes .badge", badge);
        visitor.back();
    }
    visitor.activate("header a", "Whole command");
    visitor.sees("#process-1[open] .command", LAST_ARGUMENT);
    let is_whole = "(({ scrollWidth, clientWidth }) => scrollWidth <= clientWidth)(sight.find('[open] .command', ''))";
    assert_eq!(visitor.browser.evaluate(is_whole), true);
    visitor.sees_nothing_cut();
}

fn learn_who_held_the_memory(visitor: &mut Visitor) {
    visitor.open("host.html");
    visitor.sees("#checked li", "plain loads were checked");
    visitor.activate("nav a", "Memory");
    visitor.sees("#memory-1 text.peak", "peak 9.00 MiB at ");
    assert_eq!(visitor.texts("#memory-1 td code")[..3], ["load_images", "build_index", "load_sounds"]);
    assert_eq!(visitor.texts("#memory-1 td.figure")[..4], ["6.00 MiB (67%)", "6.00 MiB", "0 B", "1"]);
    if visitor.input == Input::Keyboard {
        visitor.tab_to("#memory-1 .chart", "");
        visitor.sees("#memory-1 .reading", "9.00 MiB at ");
        visitor.press("End");
    } else {
        visitor.point_at("#memory-1 .chart > svg", "", 0.99);
    }
    visitor.sees("#memory-1 .reading", "2.00 MiB at ");
    assert_eq!(visitor.texts("#near-misses .figure:is(td)"), ["50", "12", "2", "64"]);
}

fn explore_the_flame_graph(visitor: &mut Visitor) {
    visitor.open("host.html");
    visitor.activate("nav a", "Flame graph");
    // The children's 5 MiB each were never live beside these.
    visitor.sees("#flame button", "all · 9.00 MiB");
    assert_eq!(visitor.texts("#flame button:not([tabindex='-1'])").len(), 1);
    visitor.type_into("#flame-search", "xmalloc");
    visitor.sees("#flame-matches", "9.00 MiB, 100.0% of all");
    if visitor.input == Input::Keyboard {
        visitor.tab_to("#flame button", "all");
        ["ArrowDown", "ArrowDown", "ArrowRight"].into_iter().for_each(|key| visitor.press(key));
        visitor.sees("#flame-status", "build_index (app.c): 2.00 MiB, 22.2%");
        ["ArrowLeft", "Enter"].into_iter().for_each(|key| visitor.press(key));
    } else {
        visitor.activate("#flame button", "load_level");
    }
    visitor.sees("#flame-status", "load_level (app.c): 7.00 MiB, 77.8%");
    visitor.sees("#flame-matches", "7.00 MiB, 100.0% of load_level");
    assert!(!visitor.texts("#flame button").concat().contains("build_index"));
    if visitor.input == Input::Keyboard {
        visitor.press("Escape");
    } else {
        visitor.activate("#flame-reset", "");
    }
    visitor.sees("#flame button", "build_index");
    if visitor.input == Input::Keyboard {
        visitor.tab_to("#flame-process", "");
        visitor.press("End");
        visitor.sees("#flame-caption", "heap of all processes: allocations");
        assert_eq!(visitor.texts("[data-measure]:disabled"), ["at the peak", "live at the end"]);
    }
}

fn look_at_device_memory(visitor: &mut Visitor) {
    visitor.open("gpu.html");
    visitor.sees("#findings .here", "bytes[at] = 1;");
    visitor.activate("header a", "1 warning");
    visitor.has_in_view("#checked .caveat", "1 kernel (load), for lack of PTX");
    visitor.sees("#checked li", "loads and stores were checked in 1 of 2 kernels");
    visitor.sees(".chart.device text.peak", "peak 62.50 KiB at ");
    let height = visitor.browser.evaluate("sight.find('.device .level', '').getBoundingClientRect().height");
    assert!(height.as_f64().unwrap() > 100.0, "{height}");
    visitor.activate("#memory a[data-region=device]", "Flame graph");
    visitor.sees("#flame button", "make_weights");
    visitor.activate("#stacks button", "live at the end");
    visitor.leave_and_return();
    assert_eq!(visitor.texts("#stacks [aria-pressed=true]"), ["device", "live at the end"]);
    visitor.sees("#flame button", "all · 58.59 KiB");
    visitor.back();
    assert_eq!(visitor.texts("#stacks [aria-pressed=true]"), ["heap", "at the peak"]);
    visitor.sees("#flame button", "read_data_set");
    visitor.sees_nothing_cut();
}

/// `crowd.html` has 3,999 overflows in one process, and one double free in each of its 999 children.
pub fn in_a_crowd(visitor: &mut Visitor) {
    assert_eq!(visitor.texts("#findings [data-group]"), ["all 4,000", "overflow 3,999", "double-free 1"]);
    assert_eq!([FINDINGS, PROCESSES].map(|items| visitor.texts(items).len()), [50, 50]);
    visitor.activate("#findings button", "Next");
    visitor.sees("#findings .count", "51 to 100 of 4,000");
    visitor.activate("#findings button", "double-free");
    visitor.activate(FINDINGS, "in 999 processes");
    visitor.activate("#findings a", "List all 999 processes");
    visitor.sees("#processes .count", "1 to 50 of 999 matching, out of 1,000, for finding #1");
    visitor.activate("#processes button", "failed");
    visitor.activate(PROCESSES, "exited with 3");
    visitor.activate("#processes a", "#1 double-free");
    visitor.activate("#findings button", "all");
    visitor.type_into("#findings input", "#3777 \"</noscript>");
    visitor.activate(FINDINGS, "#3777");
    visitor.sees("#findings .here", "</noscript><b id=planted>");
    assert!(visitor.texts("#planted").is_empty());
    visitor.sees_nothing_cut();
}
