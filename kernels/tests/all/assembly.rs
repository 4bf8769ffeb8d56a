//! Gives twins of real compilers' output to `ptxas`, which `PTXAS` names or `PATH` leads to.

use std::process::Command;

use cutrace_kernels::{Module, Options};

use crate::{VARIABLES, fixture, module};

/// Returns what the assembler says of registers and spills.
fn assemble(text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("twin.ptx"), text).unwrap();
    let mut ptxas = Command::new(std::env::var_os("PTXAS").unwrap_or("ptxas".into()));
    let output = ptxas.args(["-v", "-arch=sm_90a", "-lineinfo", "twin.ptx"]).current_dir(&folder).output();
    let output = output.expect("ptxas is on PATH, or PTXAS names it");
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && !log.contains("warning"), "{log}");
    log
}

#[test]
#[ignore = "needs ptxas"]
fn twins_of_real_kernels_assemble() {
    for (name, kernels) in
        [("sample.ptx", 3), ("sample.cubin", 3), ("debug.ptx", 3), ("matmul.cubin", 1), ("numba.ptx", 1)]
    {
        let module = Module::find(&fixture(name), 90).unwrap();
        assert_eq!(module.kernels().count(), kernels);
        for (kernel, clamp) in module.kernels().flat_map(|kernel| [(kernel, false), (kernel, true)]) {
            // Literals are copied if the driver does not know them.
            let variable = |name: &str| Some(VARIABLES..VARIABLES + 32).filter(|_| !(clamp && name.starts_with('$')));
            assemble(&module.twin(kernel, Options { clamp, registers: None }, variable).unwrap().take_text());
        }
    }
}

#[test]
#[ignore = "needs ptxas"]
fn rarer_forms_assemble() {
    let before = ".global .u32 v[8]; .const .u32 c[8]; .extern .shared .align 16 .b8 s[];
        .func nothing { ret; } .func (.reg .b32 r) get(.reg .b64 p) { ld.u32 r, [p]; ret; }";
    let body = "mov.u64 %rd1, v+8; cvta.const.u64 %rd2, c; add.s64 %rd2, %rd2, n; ld.u32 %r1, [%rd2];
        call nothing; call (%r2), get, (%rd1); mov.u32 %r3, s; setp.eq.u32 %p1, %r1, 0;
        { .reg .v2 .b32 w; .reg .pred a; setp.eq.u32 a, %r2, 0; @!a ld.global.v2.b32 w, [b]; mov.b32 %r4, w.y; }
        cp.async.ca.shared.global [%r3], [a], 16, %p1; cp.async.cg.shared.global.L2::cache_hint [%r3], [a], 16, %r4, n;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%r3], [a], %r1, [%r3+64];
        cp.async.bulk.global.shared::cta.bulk_group [b], [%r3], 32;
        ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r5}, [%r3]; red.global.add.u32 [a+-4], %r5;";
    for clamp in [false, true] {
        let mut twin = crate::twin_of(&module(before, body), "k", Options { clamp, registers: None }).unwrap();
        assert_eq!((twin.statistics().accesses, twin.statistics().unchecked), (13, 1));
        assemble(&twin.take_text());
    }
}

#[test]
#[ignore = "needs ptxas"]
fn the_slow_path_leaves_a_small_kernel_its_registers() {
    let body = "mov.u32 %r1, 0; TURN: add.s64 %rd1, b, n; add.s64 %rd2, %rd1, n; add.s64 %rd3, %rd2, n;
        ld.global.v2.u32 {%r2, %r3}, [a]; ld.global.u32 %r4, [b]; ld.global.u32 %r5, [%rd1]; ld.global.u32 %r6, [%rd2];
        mad.lo.s32 %r1, %r2, %r4, %r1; mad.lo.s32 %r1, %r3, %r5, %r1; add.s64 a, a, 8; mov.u64 b, %rd3;
        setp.ne.u32 %p1, %r6, 0; @%p1 bra TURN; st.global.u32 [a], %r1;";
    let mut twin = crate::twin_of(&module("", body), "k", Options { clamp: false, registers: Some(20) }).unwrap();
    let log = assemble(&twin.take_text());
    assert_eq!(log.matches("spill stores").count(), log.matches(" 0 bytes spill stores").count(), "{log}");
}
