//! The one sentence that says what a finding is.

use cutrace_format::finding::{Access, Bound, Detail, Detection, Kind, Outcome, Region, Signal};

use super::bad_jump::BadJump;
use super::finding::detail;
use super::kinds::UNINITIALISED;
use super::{Finding, Object, in_kernel};
use crate::symbols::without_parameters;
use crate::text::{counted, grouped, lossy};

/// Nothing is mapped this low, so a fault here comes from a null pointer and a field's offset.
pub(super) const NULL_PAGES: u64 = 64 << 10;

pub(super) fn bytes(count: u64) -> String {
    counted(count, "byte")
}

/// `an 8-byte heap block`, or ``the 16-byte global `name` ``.
pub(super) fn describe(object: &Object, is_freed: bool) -> String {
    let noun = match (object.region, &object.name) {
        _ if object.region_name() != object.region.name() => format!("{} array", object.region_name()),
        (Region::Stack, Some(_)) => "local variable".into(),
        (Region::Stack, None) => "stack buffer".into(),
        (Region::Global, Some(_)) => "global".into(),
        (Region::Global, None) => "global buffer".into(),
        (Region::Device, Some(_)) => "device variable".into(),
        (region, _) => format!("{} block", region.name()),
    };
    let size = object.size.map(grouped);
    let sized = size.as_ref().map_or(noun.clone(), |size| format!("{size}-byte {noun}"));
    match (&object.name, object.bound, object.size) {
        (_, Bound::Frame { .. }, Some(room)) => format!("a {noun} of at most {}", bytes(room)),
        (Some(name), ..) => format!("the {sized} `{name}`"),
        _ if is_freed => format!("a freed {sized}"),
        _ => {
            let spoken_first = size.as_ref().and_then(|size| size.split(',').next()).unwrap_or_default();
            let has_vowel = spoken_first.starts_with('8') || ["11", "18"].contains(&spoken_first);
            format!("{} {sized}", if has_vowel { "an" } else { "a" })
        }
    }
}

/// The bytes of an access that lie past its object's end.
pub(super) fn excess(finding: &Finding) -> Option<u64> {
    let end = i128::from(finding.offset?) + i128::from(finding.size?);
    u64::try_from(end - i128::from(finding.object.as_ref()?.size?)).ok().filter(|excess| *excess > 0)
}

pub(super) fn headline(finding: &Finding) -> String {
    match finding.newer_kind() {
        None => by_kind(finding),
        Some(UNINITIALISED) => {
            let block = finding.object.as_ref().map_or("a block".into(), |object| describe(object, false));
            let offset = finding.offset.map_or(String::new(), |offset| format!(", at offset {offset}"));
            format!("the result depends on uninitialised memory in {block}{offset}")
        }
        Some(unknown) => format!("{unknown}: {}", by_kind(finding)),
    }
}

fn by_kind(finding: &Finding) -> String {
    let recorded = &finding.recorded;
    let call = finding.call.as_deref().unwrap_or("a call");
    let block = |is_freed| finding.object.as_ref().map_or("a buffer".into(), |object| describe(object, is_freed));
    match finding.kind {
        _ if finding.is_overtaken_call() => {
            let verb = if finding.access == Some(Access::Read) { "read" } else { "write" };
            let amount = finding.size.map_or("it".into(), |size| bytes(size) + " of it");
            format!("{} is freed while {call} is still queued to {verb} {amount}", block(false))
        }
        Kind::UseAfterFree if finding.access.is_none() && recorded.detection == Detection::Device => {
            format!("{} is given {}, and stops the GPU", kernel(finding), block(true))
        }
        Kind::Overflow | Kind::Underflow | Kind::UseAfterFree => {
            let block = block(finding.kind == Kind::UseAfterFree);
            if recorded.detection == Detection::Call {
                stray_call(finding, call, &block)
            } else if finding.is_seen_by_twin()
                && let Some(sentence) = in_kernel::headline(finding, &block)
            {
                sentence
            } else {
                stray(finding, &block)
            }
        }
        Kind::DoubleFree => format!("{call} is given {} that has already been freed", block(false)),
        Kind::InvalidFree => format!("{call} is given {}", invalid_pointer(finding, &block(false))),
        Kind::MismatchedFree => {
            let block = block(false);
            let family = detail!(recorded, Detail::AllocatedWith(family) => family);
            match (detail!(recorded, Detail::DeletedSize(size) => *size), family) {
                (Some(size), _) => format!("{call} is given a size of {} for {block}", bytes(size)),
                (None, Some(family)) => format!("{call} is given {block} that came from {family}"),
                (None, None) => format!("{call} is given {block} from another allocator"),
            }
        }
        Kind::Overlap => {
            let apart =
                detail!(recorded, Detail::Distance(distance) => format!(", {} apart", bytes(distance.unsigned_abs())));
            let amount = finding.size.map_or(String::new(), |size| bytes(size) + " ");
            format!("{call} copies {amount}between ranges that overlap{}", apart.unwrap_or_default())
        }
        Kind::BadLimit => {
            let limit = detail!(recorded, Detail::Limit(limit) => format!("a limit of {}", bytes(*limit)));
            format!("{call} is given {} for {}", limit.unwrap_or("too large a limit".into()), block(false))
        }
        Kind::WrongDirection => match detail!(recorded, Detail::Direction { stated, actual } => (stated, actual)) {
            Some((stated, actual)) => format!("{call} is told to copy {stated}, but its pointers go {actual}"),
            None => format!("{call} is told to copy in a direction that its pointers do not have"),
        },
        Kind::Leak => match finding.leaked.filter(|(blocks, _)| *blocks > 1) {
            Some((blocks, size)) => {
                let region = finding.object.as_ref().map_or("heap", Object::region_name);
                format!("{} in {} are never freed", bytes(size), counted(blocks, &format!("{region} block")))
            }
            None => format!("{} is never freed", block(false)),
        },
        Kind::StackExhaustion => exhaustion(finding),
        Kind::Crash => crash(finding),
        Kind::DeviceFault => {
            let error = detail!(recorded, Detail::CudaError(error) => format!(" with {error}"));
            format!("{} stops the GPU{}", kernel(finding), error.unwrap_or_default())
        }
    }
}

pub(super) fn kernel(finding: &Finding) -> String {
    finding.kernel.as_ref().map_or("a kernel".into(), |name| format!("kernel {}", without_parameters(name)))
}

fn stray_call(finding: &Finding, call: &str, block: &str) -> String {
    let happened = matches!(finding.recorded.outcome, Outcome::Ran | Outcome::FortifyAborted | Outcome::Fatal);
    let (verb, preposition) = match (finding.access, happened) {
        (Some(Access::Read), true) => ("reads", "from"),
        (Some(Access::Read), false) => ("tries to read", "from"),
        (Some(Access::Write), true) => ("writes", "into"),
        (Some(Access::Write), false) => ("tries to write", "into"),
        (None, _) => return format!("{call} is given {block}"),
    };
    let start = match finding.size.map(|size| (size, size as i64)) {
        Some((_, negative @ ..0)) => return format!("{call} is given a length of {negative} for {block}"),
        Some((size, _)) => format!("{call} {verb} {}", bytes(size)),
        None => format!("{call} {verb}"),
    };
    let position = match finding.offset.unwrap_or(0) {
        0 => format!(" {preposition} {block}"),
        before @ ..0 => format!(", starting {} before {block}", bytes(before.unsigned_abs())),
        offset => format!(" at offset {} of {block}", grouped(offset.unsigned_abs())),
    };
    let is_upper_bound = finding.object.as_ref().is_some_and(|object| matches!(object.bound, Bound::Frame { .. }));
    let past = match (finding.kind, excess(finding)) {
        (Kind::Overflow, Some(excess)) if Some(excess) > finding.size => ", which is past its end".into(),
        (Kind::Overflow, Some(excess)) if is_upper_bound => format!(", at least {} past its end", grouped(excess)),
        (Kind::Overflow, Some(excess)) => format!(", {} past its end", grouped(excess)),
        (Kind::Overflow, None) => ", past its end".into(),
        _ => String::new(),
    };
    start + &position + &past
}

/// A load, a store or a kernel, of which only the damage or the fault was seen.
fn stray(finding: &Finding, block: &str) -> String {
    let is_read = finding.access == Some(Access::Read);
    let action = match finding.recorded.detection {
        Detection::Device => format!("{} {}", kernel(finding), if is_read { "reads" } else { "writes" }),
        _ if finding.is_found_later() => "a plain store wrote".into(),
        _ if is_read => "a load reads".into(),
        _ => "a store writes".into(),
    };
    let amount = finding.size.map_or(String::new(), |size| format!(" {}", bytes(size)));
    let relation = match finding.kind {
        Kind::Overflow => "past the end of",
        Kind::Underflow => "before the start of",
        _ if is_read => "from",
        _ => "into",
    };
    let offset = finding.offset.map_or(String::new(), |offset| format!(", at offset {offset}"));
    format!("{action}{amount} {relation} {block}{offset}")
}

fn invalid_pointer(finding: &Finding, block: &str) -> String {
    match (&finding.object, finding.offset) {
        (Some(object), _) if object.region == Region::Stack => "a pointer to the stack".into(),
        (Some(object), _) if object.region == Region::Global && object.name.is_none() => {
            "a pointer to a global or a literal".into()
        }
        (Some(_), Some(before @ ..0)) => format!("a pointer {} before {block}", bytes(before.unsigned_abs())),
        (Some(_), Some(offset @ 1..)) => format!("a pointer {} into {block}", bytes(offset.unsigned_abs())),
        (Some(object), Some(0)) if object.region == Region::Global => format!("a pointer to {block}"),
        _ => {
            let address = finding.recorded.address.map_or("a pointer".into(), |address| format!("{address:#x},"));
            format!("{address} which no allocation returned")
        }
    }
}

fn exhaustion(finding: &Finding) -> String {
    let names: Vec<_> = finding.cycle_names().iter().map(|name| without_parameters(name).to_owned()).collect();
    let cause = match &names[..] {
        [] => {
            return finding
                .site()
                .map_or("the stack runs out".into(), |site| format!("the stack runs out in {}", site.label()));
        }
        [only] => format!("{only} calls itself"),
        [others @ .., last] if others.len() < 4 => format!("{} and {last} call each other", others.join(", ")),
        [first, others @ ..] => format!("{first} and {} other functions call each other", others.len()),
    };
    format!("{cause} until the stack runs out")
}

fn crash(finding: &Finding) -> String {
    let name = finding.signal.as_deref().unwrap_or("a fatal signal");
    let message = detail!(finding.recorded, Detail::AbortMessage(message) => lossy(message));
    let signal = detail!(finding.recorded, Detail::Signal(signal) => signal);
    let cause = match (message.filter(|message| !message.trim().is_empty()), signal) {
        (Some(message), _) => format!("glibc aborts the program with \"{}\"", message.trim()),
        (None, Some(_)) if finding.recorded.stack.is_empty() => {
            "the program crashes where no handler can run, as while the signal is blocked".into()
        }
        (None, Some(signal)) => finding.bad_jump.map_or_else(|| signal_cause(signal, finding.access), BadJump::cause),
        (None, None) => "the program crashes".into(),
    };
    let site = finding.site().filter(|_| !matches!(finding.bad_jump, Some(BadJump::To(_))));
    let function = site.map(|site| format!(" in {}", without_parameters(&site.label())));
    format!("{cause}{} ({name})", function.unwrap_or_default())
}

fn signal_cause(signal: &Signal, access: Option<Access>) -> String {
    const FPE_INTDIV: i32 = 1;
    const SEGV_ACCERR: i32 = 2;
    let action = match access {
        Some(Access::Read) => "a load",
        Some(Access::Write) => "a store",
        None => "an access",
    };
    match (signal.number, signal.code, signal.address) {
        (libc::SIGABRT, ..) => "the program aborts".into(),
        (_, ..=0, _) => "the program is sent a fatal signal".into(),
        (libc::SIGFPE, FPE_INTDIV, _) => "an integer is divided by zero, or the quotient overflows,".into(),
        (libc::SIGFPE, ..) => "an arithmetic operation traps".into(),
        (libc::SIGILL, ..) => "the program reaches an illegal instruction".into(),
        (libc::SIGTRAP, ..) => "the program reaches a trap".into(),
        (libc::SIGSYS, ..) => "the program makes a forbidden system call".into(),
        (_, libc::SI_KERNEL, _) | (_, _, None) => format!("{action} goes through a wild or misaligned pointer"),
        (libc::SIGBUS, _, Some(address)) => format!("{action} at {address:#x} finds nothing behind its mapping"),
        (_, _, Some(..NULL_PAGES)) => format!("{action} goes through a null pointer"),
        (_, SEGV_ACCERR, Some(address)) => format!("{action} hits protected memory at {address:#x}"),
        (_, _, Some(address)) => format!("{action} hits unmapped memory at {address:#x}"),
    }
}
