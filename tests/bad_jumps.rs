//! A call or a return that leads nowhere is described as that, at the line that made it.

use crate::support::{FINDINGS_STATUS, Scratch, TRACES};

tests![each_is_named_with_its_line, a_rule_for_the_bad_address_still_matches];

const SOURCE: &str = "typedef int (*Callback)(void); static char data[8];
    __attribute__((noinline)) int call(Callback callback) { return callback() + 1; }
    __attribute__((noinline)) int jump(Callback callback) { return callback(); }
    __attribute__((noinline)) int smash(long to) { ((volatile long *)__builtin_frame_address(0))[1] = to; return 0; }
    int main(int count, char **words) {
        long value = *words[2] == 'd' ? (long)data : strtoul(words[2], 0, 0); volatile long room[9] = {};
        int result = *words[1] == 'c' ? call((Callback)value) : *words[1] == 'j' ? jump((Callback)value) : smash(value);
        return result + room[0];
    }";

fn each_is_named_with_its_line() {
    let scratch = Scratch::with_app(SOURCE, &["-O2"]);
    for (way, value, message, line) in [
        ("call", "0", "a call goes through a null function pointer in call (SIGSEGV)", Some(2)),
        ("jump", "0", "a call goes through a null function pointer in jump (SIGSEGV)", Some(3)),
        ("call", "0x12340", "a call goes through a wild function pointer, 0x12340, in call (SIGSEGV)", Some(2)),
        ("call", "data", "a call goes through a wild function pointer, 0x", Some(2)),
        ("call", "0x4141414141414141", "a call goes through a wild function pointer in call (SIGSEGV)", Some(2)),
        ("return", "0x4141414141414141", "a return goes to a wild address in smash (SIGSEGV)", Some(4)),
        ("return", "0x414141", "the program jumps to 0x414141, where there is no code (SIGSEGV)", None),
    ] {
        scratch.preload(&[], &["./app", way, value]);
        let finding = &scratch.report()["findings"][0];
        assert!(finding["message"].as_str().unwrap().starts_with(message), "{way} {value}: {finding:#}");
        assert_eq!(finding["stack"][0]["line"].as_u64(), line, "{way} {value}");
        scratch.remove_traces();
    }
}

fn a_rule_for_the_bad_address_still_matches() {
    let scratch = Scratch::with_app(SOURCE, &[]);
    scratch.run(&[], &["./app", "call", "0"]).exits(FINDINGS_STATUS).says("2 | __attribute__");
    scratch.write("rules", "kind=crash site=0x1");
    scratch.cutrace(&["report", "--suppress", "rules", TRACES]).exits(0);
}
