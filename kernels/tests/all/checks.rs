//! What a running twin reports, and what it lets pass.

use cutrace_kernels::Landing::{self, Freed, Margin, Outside, Unlisted};
use cutrace_kernels::{Region, Stray};

use crate::VARIABLES;
use crate::launch::{A, B, CLOCK, Device, FREED, ODD, TABLE};
use crate::machine::{BLOCK, DYNAMIC_BYTES, THREAD};

const STORE_AT_N: &str = "cvta.to.global.u64 %rd1, a; add.s64 %rd1, %rd1, n; st.global.u32 [%rd1], 1;";
/// Leaves in `%rd1` a pointer whose origin cannot be followed.
const HIDE_A: &str = "st.global.u64 [b], a; ld.global.u64 %rd1, [b];";
const MINUS_FOUR: u64 = -4_i64 as u64;

fn landings(before: &str, body: &str, arguments: [u64; 3]) -> Vec<Landing> {
    Device::new(before, body, false).run(arguments).iter().map(|stray| stray.landing).collect()
}

#[test]
fn a_report_has_the_launch_the_thread_and_the_origin() {
    let stray = Stray {
        clock: CLOCK,
        tag: 7,
        site: 0,
        address: A + 4000,
        size: 4,
        thread: THREAD,
        block: BLOCK,
        landing: Margin,
        origin: Some(A..A + 4000),
    };
    assert_eq!(Device::new("", STORE_AT_N, false).run([A, B, 4000]), [stray]);
}

#[test]
fn an_argument_is_accused_only_where_nothing_lives() {
    let nowhere = 0x4000_0000_0000;
    let cases = [
        (A, 0, None),
        (A, 3996, None),
        (A, 3997, Some(Margin)),
        (A, MINUS_FOUR, Some(Margin)),
        (A, B - A, None),
        (A - 4, 4, None),
        (A + 4000, MINUS_FOUR, None),
        (A - 2048, 2048, None),
        (A, FREED - A, Some(Freed)),
        (FREED, 0, Some(Freed)),
        (A, 1 << 34, Some(Unlisted)),
        (nowhere, 1 << 34, None),
    ];
    for (pointer, offset, landing) in cases {
        assert_eq!(landings("", STORE_AT_N, [pointer, B, offset]), landing.as_slice(), "{pointer:x} + {offset:x}");
    }
}

#[test]
fn a_piece_of_a_block_has_bounds_of_its_own() {
    let run = |body, arguments| {
        let mut device = Device::new("", body, false);
        device.pieces = vec![A..A + 512, A + 512..A + 1024];
        device.run(arguments).into_iter().map(|stray| (stray.landing, stray.address, stray.origin)).collect::<Vec<_>>()
    };
    assert_eq!(run(STORE_AT_N, [A, B, 508]), []);
    assert_eq!(run(STORE_AT_N, [A + 1024, B, 2000]), []);
    assert_eq!(run(STORE_AT_N, [A, B, 510]), [(Landing::OutsidePiece, A + 510, Some(A..A + 512))]);
    assert_eq!(run(STORE_AT_N, [A + 512, B, MINUS_FOUR]), [(Landing::OutsidePiece, A + 508, Some(A + 512..A + 1024))]);
    let from_a_to_n = "sub.s64 %rd1, n, a; add.s64 %rd1, %rd1, a; st.u32 [%rd1], 1;";
    assert_eq!(run(from_a_to_n, [A, B, A + 512]), []);
}

#[test]
fn a_twin_knows_whether_it_could_load_a_distance() {
    let loads = |body| Device::new("", body, false).twin.loads_wide_integers();
    assert_eq!(
        [STORE_AT_N, "ld.global.u32 %r1, [a];", "st.global.u64 [a], n;", HIDE_A].map(loads),
        [false, false, false, true]
    );
}

#[test]
fn the_launch_tells_which_term_is_the_pointer() {
    for arguments in [[A, B, 3996], [3996, B, A]] {
        let mut device = Device::new("", "add.s64 %rd1, a, n; st.u32 [%rd1], 1;", false);
        assert_eq!((device.run(arguments), device.machine.calls), (vec![], 0));
    }
}

#[test]
fn a_pointer_of_unknown_origin_is_looked_up_once() {
    let body = format!("{HIDE_A} st.u32 [%rd1], 1; bra NEXT; NEXT: add.s64 %rd2, %rd1, n; st.u32 [%rd2], 1;");
    let mut device = Device::new("", &body, false);
    assert_eq!((device.run([A, B, 3996]), device.machine.calls), (vec![], 1));
    assert_eq!(landings("", &body, [A, B, 4000]), [Margin]);
    assert_eq!(landings("", &body, [FREED, B, 0]), [Freed, Freed]);
    assert_eq!(landings("", &body, [A, B, 1 << 34]), []);
}

#[test]
fn a_row_that_is_too_new_torn_or_missing_proves_nothing() {
    let mut early = Device::new("", STORE_AT_N, false);
    early.launch.clock = CLOCK - 1;
    assert_eq!(early.run([FREED, B, 0]), []);
    let mut torn = Device::new("", STORE_AT_N, false);
    (1..20).for_each(|row| torn.machine.write(TABLE + 32 * row + 24, 8, 0));
    assert_eq!(torn.run([FREED, B, 0]), []);
    assert_eq!(Device::new("", STORE_AT_N, false).with_room(6 * 32).run([A, B, B - A]), []);
}

#[test]
fn a_merged_check_blames_only_the_stray_access() {
    let body = "ld.global.u32 %r1, [a+8]; add.s64 %rd1, a, 3984; ld.global.v2.u32 {%r1, %r2}, [%rd1+12];
        st.global.u8 [a+3999], 1;";
    let strays = Device::new("", body, false).run([A, B, 0]);
    assert_eq!(strays.iter().map(|each| (each.site, each.address, each.size)).collect::<Vec<_>>(), [(1, A + 3996, 8)]);
}

#[test]
fn a_site_reports_once_for_each_tag() {
    let mut device = Device::new("", STORE_AT_N, false);
    assert_eq!([4000, 4004].map(|offset| device.run([A, B, offset]).len()), [1, 0]);
    device.launch.tag = 8;
    assert_eq!(device.run([A, B, 4004]).len(), 1);
    assert_eq!(device.drain(), []);
}

#[test]
fn a_full_mailbox_says_so_and_recovers() {
    let mut device = Device::new("", STORE_AT_N, false);
    for round in 0..3 {
        for tag in 1..=260 {
            device.launch.tag = tag;
            device.start([A, B, 4000]);
        }
        let tags: Vec<_> = device.drain().iter().map(|stray| stray.tag).collect();
        assert_eq!(tags, (1..=256).collect::<Vec<_>>(), "round {round}");
    }
    assert!(device.mailbox().has_lost_any());
}

#[test]
fn a_declared_object_ends_where_its_neighbour_begins() {
    let declared = ".shared .align 4 .b8 first[16]; .shared .align 4 .b8 second[16]; .local .align 4 .b8 own[8];";
    let outer = ".global .u32 variable[8]; .extern .shared .align 16 .b8 dynamic[];";
    let cases = [
        ("mov.u64 %rd1, first;", "st.shared", 16, Region::Shared),
        ("cvta.shared.u64 %rd1, second;", "st", 16, Region::Shared),
        ("mov.u64 %rd1, dynamic;", "st.shared", DYNAMIC_BYTES, Region::Shared),
        ("mov.u64 %rd1, own;", "st.local", 8, Region::Local),
        ("cvta.local.u64 %rd1, own;", "st", 8, Region::Local),
        ("mov.u64 %rd1, variable;", "st.global", 32, Region::Variable),
    ];
    for (take, store, size, region) in cases {
        let body = format!("{declared} {take} add.s64 %rd1, %rd1, n; {store}.u32 [%rd1], 1;");
        let mut device = Device::new(outer, &body, false);
        assert_eq!((device.run([A, B, 0]), device.run([A, B, size - 4]), device.machine.calls), (vec![], vec![], 0));
        assert_eq!(device.twin.objects()[1].region, region);
        for offset in [size - 3, MINUS_FOUR] {
            assert_eq!(
                landings(outer, &body, [A, B, offset]),
                [Outside { object: 1, offset: offset as i64, size }],
                "{take}"
            );
        }
    }
}

#[test]
fn the_originals_variables_are_written() {
    let body = "ld.const.u32 %r1, [c+4]; st.global.u32 [v+8], %r1;";
    let mut device = Device::new(".global .u32 v[8]; .const .u32 c[8];", body, false);
    device.machine.write(VARIABLES + 4, 4, 99);
    assert_eq!((device.run([A, B, 0]), device.machine.read(VARIABLES + 8, 4)), (vec![], 99));
}

#[test]
fn an_address_that_may_be_in_either_array_is_held_to_the_end_of_shared_memory() {
    let arrays = ".shared .b8 first[16]; .shared .b8 second[16]; .extern .shared .b8 rest[];";
    let take = "mov.u32 %r1, first; mov.u32 %r2, second; mov.u32 %r5, rest; cvt.u32.u64 %r4, n;";
    let end = 1024 + 32 + DYNAMIC_BYTES;
    for choice in
        ["setp.eq.u64 %p1, a, 0; selp.b32 %r3, %r1, %r2, %p1;", "sub.s32 %r3, %r2, %r1; add.s32 %r3, %r1, %r3;"]
    {
        for store in ["st.shared.u32 [%r3], 1;", "cvt.u64.u32 %rd1, %r3; cvta.shared.u64 %rd1, %rd1; st.u32 [%rd1], 1;"]
        {
            let body = format!("{take} {choice} add.s32 %r3, %r3, %r4; {store}");
            assert_eq!(landings(arrays, &body, [A, B, 52]), []);
            assert_eq!(landings(arrays, &body, [A, B, 56]), [Outside { object: 0, offset: end as i64, size: end }]);
        }
    }
}

#[test]
fn bounds_follow_a_pointer_through_calls() {
    let functions = "
        .func put(.param .b64 to) { .reg .b64 p; ld.param.u64 p, [to]; st.u32 [p], 1; ret; }
        .func relay(.param .b64 to) {
            .reg .b64 p; ld.param.u64 p, [to]; add.s64 p, p, 4;
            { .param .b64 param0; st.param.b64 [param0+0], p; call put, (param0); } ret;
        }";
    let call = "add.s64 %rd1, %rd1, n; { .param .b64 param0; st.param.b64 [param0], %rd1; call relay, (param0); }";
    let shared = format!(".shared .b8 s[16]; .shared .b8 t[16]; mov.u64 %rd2, t; cvta.shared.u64 %rd1, s; {call}");
    assert_eq!(landings(functions, &shared, [A, B, 8]), []);
    assert_eq!(landings(functions, &shared, [A, B, 12]), [Outside { object: 1, offset: 16, size: 16 }]);
    assert_eq!(landings(functions, &format!("cvta.to.global.u64 %rd1, a; {call}"), [A, B, 1 << 34]), [Unlisted]);
    assert_eq!(landings(functions, &format!("{HIDE_A} {call}"), [A, B, 3996]), [Margin]);
}

#[test]
fn only_what_is_touched_is_checked() {
    let start = ".shared .b8 s[16]; cvt.u32.u64 %r1, n; setp.ne.u32 %p1, %r1, 0;";
    let cases = [
        ("@%p1 st.global.u32 [a+4000], 1;", 0, 1),
        ("{ .reg .pred n; not.pred n, %p1; @!n st.global.u32 [a+4000], 1; }", 0, 1),
        ("cp.async.cg.shared.global [s], [a+3992], 16, %r1;", 8, 9),
        ("cp.async.cg.shared.global [s], [a+4096], 16, %r1;", 0, 1),
        ("cp.async.cg.shared.global [s], [a+4096], 16, %p1;", 1, 0),
        ("cp.async.bulk.global.shared::cta.bulk_group [a], [s], %r1;", 16, 32),
        ("wmma.store.d.sync.aligned.row.m16n16k16.global.f32 [a+16], {%f1}, %r1;", 65, 66),
    ];
    for (access, passing, straying) in cases {
        let body = format!("{start} {access}");
        assert_eq!([passing, straying].map(|n| landings("", &body, [A, B, n]).len()), [0, 1], "{access}");
    }
    let rows = |count| format!("{start} ldmatrix.sync.aligned.m8n8.{count}.shared.b16 {{%r2}}, [s+16];");
    assert_eq!(["x1", "x2"].map(|count| landings("", &rows(count), [A, B, 0]).len()), [0, 1], "lane 9");
}

#[test]
fn an_atomic_on_a_last_byte_may_take_its_whole_word() {
    let body = "add.s64 %rd1, a, n; ld.u32 %r1, [%rd1]; atom.cas.b32 %r1, [%rd1], %r1, 1;";
    assert_eq!(landings("", body, [ODD, B, 4]), []);
    assert_eq!(
        Device::new("", body, false).run([ODD, B, 8]).iter().map(|stray| stray.size).collect::<Vec<_>>(),
        [4, 4]
    );
    assert_eq!(landings("", "ld.u32 %r1, [a+4];", [ODD, B, 0]), [Margin]);
}

#[test]
fn a_loop_is_stopped_in_exactly_the_turn_that_strays() {
    let body = |turns: u64| {
        format!(
            "cvta.to.global.u64 a, a; mov.u32 %r1, {turns};
            TURN: ld.global.u32 %r2, [a]; ld.global.u32 %r3, [b]; add.s64 a, a, n;
            sub.s32 %r1, %r1, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra TURN;"
        )
    };
    for (start, stride) in [(0, 4), (0, 12), (8, 132), (3996, -4), (3000, -100_i64), (0, 4096)] {
        let at = |turn: u64| (A + start).wrapping_add_signed(turn as i64 * stride);
        let safe = (0..).take_while(|turn| (A..A + 3997).contains(&at(*turn))).count() as u64;
        let run = |turns| Device::new("", &body(turns), false).run([at(0), B, stride as u64]);
        assert_eq!(run(safe), []);
        assert_eq!(run(safe + 3).iter().map(|stray| stray.address).collect::<Vec<_>>(), [at(safe)]);
    }
    let mut device = Device::new("", &body(1000), false);
    device.run([A, B, 4]);
    assert!(device.machine.steps < 1000 * 11, "{} instructions: each turn was tested", device.machine.steps);
}

#[test]
fn a_loop_that_is_entered_again_counts_anew() {
    let turn = "TURN: ld.global.u32 %r2, [a]; ld.global.u32 %r3, [b]; add.s64 a, a, 4;
        setp.eq.u32 %p1, %r2, 1; @%p1 bra TURN;";
    for again in ["ABOVE", "TURN"] {
        let leave = "add.s64 a, a, 4000; add.s32 %r1, %r1, 1; setp.lt.u32 %p2, %r1, 2;";
        let body = format!("mov.u32 %r1, 0; ABOVE: mov.u32 %r5, 0; {turn} {leave} @%p2 bra {again};");
        assert_eq!(landings("", &body, [A, B, 0]), [Margin]);
    }
}

#[test]
fn clamping_skips_the_stray_access_and_no_other() {
    let body = "ld.global.u32 %r1, [a+3996]; ld.global.u32 %r2, [a+4000]; st.global.v2.u32 [b], {%r1, %r2};
        setp.eq.u64 %p1, n, 0; @%p1 st.global.u32 [a+4000], 3; @!%p1 st.global.u32 [b], 4; @%p1 st.global.u32 [a], 5;";
    for (clamp, loaded, past_the_end) in [(false, 2, 3), (true, 0, 2)] {
        let mut device = Device::new("", body, clamp);
        device.machine.write(A + 3996, 8, 2 << 32 | 1);
        assert_eq!(device.run([A, B, 0]).iter().map(|stray| stray.site).collect::<Vec<_>>(), [1, 3]);
        assert_eq!(
            [B, B + 4, A + 4000, A].map(|address| device.machine.read(address, 4)),
            [1, loaded, past_the_end, 5]
        );
    }
}
