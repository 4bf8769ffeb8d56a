//! Turns the first fatal signal into a finding.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::finding::{Detail, Detection, Finding, Kind, Outcome, Signal};
use cutrace_format::record::Record;

use super::fault::Fault;
use super::handled::{self, Unfinished};
use super::{freed_value, recursion};
use crate::arch::WORD;
use crate::check::{ending, findings, stores};
use crate::env::process;
use crate::heap::sweep;
use crate::loader::symbols;
use crate::sys::memory::read_available;
use crate::sys::spare_stack;
use crate::thread::context::Context;
use crate::trace::{self, records};

const LONGEST_ABORT_MESSAGE: usize = 1024;

static REPORTED: AtomicBool = AtomicBool::new(false);

/// In a forked child, whose crash would be its own.
pub fn forget() {
    REPORTED.store(false, Relaxed);
    handled::forget();
}

/// What glibc printed before it aborted: a failed assertion, the stack protector, its own malloc.
fn abort_message() -> Option<Vec<u8>> {
    let pointer = read_available(symbols::in_libc(c"__abort_msg")?, WORD);
    // The text follows a 32-bit size.
    let text = read_available(usize::from_ne_bytes(pointer.try_into().ok()?) + 4, LONGEST_ABORT_MESSAGE);
    text.split(|byte| *byte == 0).next().map(|text| text.trim_ascii().to_vec()).filter(|text| !text.is_empty())
}

fn record(context: &mut Context, fault: &Fault, masked: Option<&Unfinished>) {
    let poison = freed_value::bad_pointer(fault);
    let signal = Signal {
        number: fault.signal(),
        code: fault.info.si_code,
        address: fault.address().map(|address| address as u64),
        masked: masked.is_some(),
        poison_in_registers: poison.is_some(),
    };
    let mut finding = Finding {
        kind: Kind::Crash,
        detection: Detection::Signal,
        outcome: Outcome::Fatal,
        details: vec![Detail::Signal(signal)],
        ..Finding::default()
    };
    let is_data_fault = fault.address().is_some_and(|address| address != fault.registers().pc.wrapping_sub(1));
    finding.access = is_data_fault.then(|| fault.access());
    // What the handler called is not among the calls that led to the fault.
    if let Some(handled) = masked.map(|masked| masked.origin).or_else(|| handled::origin_of(context, fault)) {
        (finding.thread, finding.position) = (handled.thread, handled.position);
    }
    if recursion::is_exhaustion(fault) {
        let (stack, recursion) = recursion::fold(context, fault.registers());
        (finding.kind, finding.stack) = (Kind::StackExhaustion, stack);
        finding.details.push(Detail::Recursion(recursion));
    } else {
        finding.stack = fault.frames(context);
        finding.object = poison.and_then(|pointer| freed_value::trace_back(context, fault, pointer, &finding));
        finding
            .details
            .extend((fault.signal() == libc::SIGABRT).then(abort_message).flatten().map(Detail::AbortMessage));
    }
    findings::report(context, finding, 1);
}

/// Reports the first thing that went wrong, once, and any damage that may have led to it.
fn report_first(context: &mut Context, latest: Option<&Fault>, is_failure: bool) -> bool {
    let masked =
        handled::on_own_thread(context).or_else(|| is_failure.then(|| handled::on_waiting_thread(context)).flatten());
    let earlier = masked.as_ref().map(Unfinished::fault);
    let Some(fault) = earlier.as_ref().or(latest) else { return false };
    if !REPORTED.swap(true, Relaxed) {
        for damage in sweep::sweep(false).damages {
            stores::report(context, &damage, Detection::AtCrash);
        }
        if !ending::is_explained().take() {
            record(context, fault, masked.as_ref());
        }
    }
    true
}

/// The process is about to die of this signal.
#[inline(never)]
pub fn fatal(fault: &Fault) {
    if !process::is_borrowing_memory()
        && let Some(mut context) = super::enter()
    {
        spare_stack::run(&mut || {
            // A crash reporter's thread ends the process with a signal that it sends.
            report_first(&mut context, Some(fault), fault.was_sent());
            crate::inventory::take_final();
            records::append(&Record::Killed(fault.signal()));
            trace::shrink();
        });
    }
}

/// The program is ending itself. Returns whether it does so from inside a fault's handler or, if it ends
/// as a failure, while another thread waits in one.
#[inline(never)]
pub fn report_masked_fault(is_failure: bool) -> bool {
    let mut is_inside = false;
    if handled::has_any()
        && let Some(mut context) = super::enter()
    {
        spare_stack::run(&mut || is_inside = report_first(&mut context, None, is_failure));
    }
    is_inside
}
