//! What is refused, what is counted, and what the text of a twin keeps apart or together.

use cutrace_kernels::{Error, Module, Options};

use crate::{VARIABLES, fixture, module, twin_of};

fn text(before: &str, body: &str) -> String {
    twin_of(&module(before, body), "k", Options::default()).unwrap().take_text()
}

/// Traced, looked up, unchecked, and checks.
fn counts(body: &str) -> [usize; 4] {
    let counts = twin_of(&module("", body), "k", Options::default()).unwrap().statistics();
    assert_eq!(counts.accesses, counts.traced + counts.looked_up + counts.unchecked);
    [counts.traced, counts.looked_up, counts.unchecked, counts.checks]
}

fn between<'a>(text: &'a str, first: &str, last: &str) -> &'a str {
    text.split_once(first).unwrap().1.split_once(last).unwrap().0
}

#[test]
fn what_a_copy_cannot_do_alike_is_refused_in_words() {
    let cases = [
        (".func f() { ret; }", "mov.u64 %rd1, f;", "it uses function pointers"),
        ("", "shape: .callprototype _ (); call a, (), shape;", "it uses function pointers"),
        (".extern .func far();", "call far;", "it calls far, which is defined in another file"),
        (
            ".extern .func __cudaCDP2LaunchDevice();",
            "call __cudaCDP2LaunchDevice;",
            "it launches kernels or calls the device runtime",
        ),
        (".func g(); .func f() { call g; ret; } .func g() { call f; ret; }", "call f;", "it uses recursion"),
        ("", "alloca.u64 %rd1, n;", "it uses alloca, whose stack may have no room for checks"),
        (".global .texref t;", "mov.u64 %rd1, t;", "it uses a texture or surface reference"),
        (".global .u32 v = 1;", "st.global.u32 [v], 2;", "the driver does not tell where its variable v is"),
    ];
    for (before, body, reason) in cases {
        let twin = Module::find(&module(before, body), 90).unwrap().twin("k", Options::default(), |_| None);
        assert_eq!(twin.err().unwrap().to_string(), reason);
    }
    assert_eq!(twin_of(&module("", ""), "other", Options::default()).err(), Some(Error::NoSuchKernel));
    let full = b".version 7.0 .target sm_80 .address_size 64 .entry k(.param .b8 p[4090]) { ret; }";
    assert_eq!(twin_of(full, "k", Options::default()).err(), Some(Error::Unsupported("all the room for parameters")));
}

#[test]
fn a_twin_holds_only_its_kernel_and_none_of_the_variables() {
    let text = twin_of(&fixture("sample.ptx"), "declared", Options::default()).unwrap().take_text();
    assert_eq!(text.matches(".entry").count(), 1);
    assert!(!text.contains("_Z3put") && !text.contains(".const"));
    for variable in ["weights", "total"] {
        assert!(text.contains(&format!("mov.u64 {variable}, {VARIABLES:#x};")));
    }
}

#[test]
fn optimised_code_is_traced_to_its_origins() {
    for (name, kernel) in [("sample.ptx", "inlined"), ("sample.ptx", "declared"), ("matmul.cubin", "matmul")] {
        let counts = twin_of(&fixture(name), kernel, Options::default()).unwrap().statistics();
        assert!(counts.accesses > 0 && counts.traced == counts.accesses, "{kernel}: {counts:?}");
    }
}

#[test]
fn constant_offsets_and_equal_steps_share_their_checks() {
    assert_eq!(
        counts("ld.global.u32 %r1, [a]; add.s64 %rd1, a, 64; $debug: st.global.u32 [%rd1+4], %r1;"),
        [2, 0, 0, 1]
    );
    assert_eq!(counts("ld.global.u32 %r1, [a]; @%p1 st.global.u32 [a+4], %r1;"), [2, 0, 0, 2]);
    let step = "st.global.u32 [a], 1; add.s64 a, a, n;";
    assert_eq!(counts(&step.repeat(5)), [5, 0, 0, 2]);
    assert_eq!(counts(".shared .u32 s[4]; st.shared.u32 [s+12], 1;"), [1, 0, 0, 0]);
}

#[test]
fn what_is_not_checked_is_counted_and_what_touches_nothing_is_not() {
    assert_eq!(
        counts("tex.1d.v4.u32.s32 {%r1, %r2, %r3, %r4}, [a, {%r5}]; ld.shared::cluster.u32 %r1, [%r2];"),
        [0, 0, 2, 0]
    );
    assert_eq!(counts("prefetch.global.L2 [a]; cp.async.bulk.prefetch.L2.global [a], 16;"), [0; 4]);
    assert_eq!(counts("cp.async.cg.shared.global [%r1], [a], 16, 0;"), [0, 1, 0, 1]);
    assert!(
        text("", "future.thing::x {%r1, %r2}, [a, {n}], 0f3F800000;")
            .contains("future.thing::x {%r1,%r2}, [a,{n}], 0f3F800000;")
    );
}

#[test]
fn no_branch_parts_a_product_from_its_sum() {
    for product in ["mul.f32 %f3, %f1, %f2;", "div.approx.f32 %f3, %f1, %f2;", "ex2.approx.f32 %f3, %f1;"] {
        let loads = "ld.global.u64 %rd1, [a]; ld.global.f32 %f4, [%rd1];";
        let body = format!("{product} neg.f32 %f6, %f3; {loads} add.f32 %f5, %f6, %f4;");
        assert!(!between(&text("", &body), product, "add.f32").contains("bra"));
        assert_eq!(counts(&body), [1, 1, 0, 2]);
    }
    let twice = "mul.f32 %f3, %f1, %f2; add.f32 %f5, %f3, %f1; st.global.f32 [a], %f5; sub.f32 %f6, %f3, %f2;";
    assert!(!between(&text("", twice), "mul.f32", "sub.f32").contains("bra"));
    assert_eq!(counts(twice), [1, 0, 0, 1]);
}

#[test]
fn a_product_is_not_moved_past_what_keeps_it_unfused() {
    for obstacle in ["@%p1 st.global.u32 [b], 1;", "membar.gl;", "div.rn.f32 %f7, %f1, %f2;"] {
        let body = format!("mul.f32 %f3, %f1, %f2; {obstacle} ld.global.f32 %f4, [a]; add.f32 %f5, %f3, %f4;");
        assert!(between(&text("", &body), "mul.f32", "add.f32").contains(obstacle.trim_end_matches(';')));
    }
}

#[test]
fn clamping_puts_no_predicate_between_a_product_and_its_sum() {
    let body = "mul.f32 %f3, %f1, %f2; add.f32 %f5, %f3, %f1; ld.global.f32 %f4, [a]; sub.f32 %f6, %f3, %f4;";
    let mut twin = twin_of(&module("", body), "k", Options { clamp: true, registers: None }).unwrap();
    assert!(!between(&twin.take_text(), "mul.f32", "sub.f32").contains('@'));
    assert_eq!(twin.sites().len(), 1);
}

#[test]
fn a_product_stays_before_a_load_that_replaces_its_factor() {
    let text = text("", "mul.f32 %f3, %f1, %f2; ld.global.f32 %f1, [a]; add.f32 %f5, %f3, %f1;");
    assert!(between(&text, "mul.f32", "add.f32").contains("ld.global.f32 %f1"));
}

#[test]
fn no_branch_parts_an_addition_from_its_carry() {
    let body = "add.cc.u32 %r1, %r1, 1; ld.global.u32 %r2, [a]; addc.u32 %r2, %r2, 0;";
    assert!(!between(&text("", body), "add.cc", "addc").contains("bra"));
    assert_eq!(counts(body), [1, 0, 0, 1]);
}

#[test]
fn a_debug_build_stays_unfused() {
    let debug = String::from_utf8(module("", "mul.f32 %f3, %f1, %f2; add.f32 %f5, %f3, %f1;")).unwrap();
    let mut twin = twin_of(debug.replace("sm_90", "sm_90, debug").as_bytes(), "k", Options::default()).unwrap();
    assert!(twin.take_text().contains("add.rn.f32 %f5"));
}
