//! Tells `cutrace run` of a finding that has no trace to go into. A datagram needs no disk and no
//! permission, and its socket is open only for that moment.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::env::{config, process};
use crate::sys::file::File;

/// Once is enough for the exit status, also for forked children.
static RAISED: AtomicBool = AtomicBool::new(false);

pub fn raise(message: &str) {
    let alarm = config::get().alarm;
    let Some(colon) = alarm.iter().position(|byte| *byte == b':') else { return };
    let is_left_out = config::options().no_follow && process::parent_id() != 0;
    if config::collector() != 0 && !is_left_out && !RAISED.load(Relaxed) {
        let datagram = [&alarm[colon + 1..], message.as_bytes()].concat();
        RAISED.fetch_or(File::send_datagram(&alarm[..colon], &datagram).is_ok(), Relaxed);
    }
}
