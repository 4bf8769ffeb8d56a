//! Core dumps of `fixtures/faults.cu`.

use cutrace_kernels::{Error, Fault};

use crate::{fixture, places};

#[test]
fn a_dump_names_the_fault_its_thread_and_its_line() {
    let peek = "+_Z4peekPcl /src/faults.cu:5";
    let cases: [(&str, &str, &[&str]); 5] = [
        ("load", "illegal address", &[peek, "fail /src/faults.cu:14"]),
        ("misaligned", "misaligned address", &[peek, "_Z5relayPcl /src/faults.cu:8", "fail /src/faults.cu:16"]),
        ("range", "shared or local address out of range", &["fail /src/faults.cu:17"]),
        ("assert", "failed assertion", &["fail /src/faults.cu:18"]),
        ("trap", "trap", &["fail /src/faults.cu:19"]),
    ];
    for (kind, words, frames) in cases {
        let fault = Fault::read(&fixture(&format!("{kind}.dump"))).unwrap();
        assert_eq!((fault.exception.to_string().as_str(), fault.kernel.as_str()), (words, "fail"));
        assert_eq!(places(&fault.frames), frames, "{kind}");
        assert_eq!((fault.grid_size, fault.block_size), ([2, 1, 1], [64, 1, 1]), "{kind}");
        assert_eq!((fault.block, fault.thread), (Some([1, 0, 0]), Some([37, 0, 0])), "{kind}");
    }
}

#[test]
fn a_store_is_placed_although_its_thread_has_ended() {
    let fault = Fault::read(&fixture("store.dump")).unwrap();
    assert_eq!((fault.kernel.as_str(), fault.thread), ("fail", None));
    assert_eq!(places(&fault.frames), ["fail /src/faults.cu:15"]);
}

#[test]
fn an_unfinished_dump_is_an_error() {
    let dump = fixture("load.dump");
    assert_eq!(Fault::read(&dump[..dump.len() / 2]), Err(Error::Malformed("core dump")));
}
