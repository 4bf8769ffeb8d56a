//! The seccomp filters that the program has installed. A filter may kill the process for a system call
//! that the program itself never makes, so each of ours is run past them first.
//!
//! A filter binds the thread that installs it and the threads that it starts later, or all threads if it is
//! synchronised. Each thread keeps the set of those that do *not* bind it, so one whose start we did not see
//! obeys them all.

use std::ffi::c_long;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use libc::{
    BPF_A, BPF_ABS, BPF_ALU, BPF_AND, BPF_IMM, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_MEM,
    BPF_MISC, BPF_OR, BPF_RET, BPF_RSH, BPF_ST, BPF_X, sock_filter, sock_fprog,
};

use super::list::List;
use super::pointer::{Pointer, Probe};
use crate::arch::system;

/// A bit for each filter, in the order of their coming. The highest stands for all that come after it too.
pub type FilterSet = usize;

/// A filter's program.
pub struct Rules(Vec<sock_filter>);

pub struct Filter {
    rules: Rules,
    bit: FilterSet,
    /// What it puts on every thread, if it is synchronised: itself, and the filters of the thread that installs it.
    spreads: FilterSet,
    is_withdrawn: AtomicBool,
}

static FILTERS: List<Filter> = List::new();

thread_variable! {
    fn sandbox_exemptions() -> &Cell<FilterSet>;
}

impl Rules {
    /// Strict mode allows nothing that we need.
    pub const STRICT: Self = Self(Vec::new());

    /// Copies a `sock_fprog`'s program, unless the kernel would not be able to.
    pub fn if_readable(header: Pointer) -> Option<Self> {
        let mut probe = Probe::default();
        let length: u16 = probe.load(header.offset(offset_of!(sock_fprog, len)))?;
        let start: Pointer = probe.load(header.offset(offset_of!(sock_fprog, filter)))?;
        let is_readable = |index: usize| probe.load::<u64>(start.offset(index * size_of::<sock_filter>())).is_some();
        // The kernel refuses an empty one; some programs probe with it.
        if length != 0 && (0..length.into()).all(is_readable) { Some(Self::of(header)) } else { None }
    }

    pub fn of(header: Pointer) -> Self {
        let length: u16 = header.offset(offset_of!(sock_fprog, len)).load();
        let start: Pointer = header.offset(offset_of!(sock_fprog, filter)).load();
        let instruction = |index: usize| {
            let [a, b, jt, jf, k @ ..] = start.offset(index * size_of::<sock_filter>()).load::<u64>().to_ne_bytes();
            sock_filter { code: u16::from_ne_bytes([a, b]), jt, jf, k: u32::from_ne_bytes(k) }
        };
        Self((0..length.into()).map(instruction).collect())
    }
}

impl Filter {
    /// For one that the kernel has refused.
    pub fn withdraw(&self) {
        self.is_withdrawn.store(true, SeqCst);
    }
}

/// Takes note of a filter that the calling thread is about to install.
pub fn expect(rules: Rules, is_synchronised: bool) -> &'static Filter {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let bit = 1 << COUNT.fetch_add(1, Relaxed).min(FilterSet::BITS - 1);
    let exempt = exemptions() & !bit;
    set_exemptions(exempt);
    let spreads = if is_synchronised { !exempt } else { 0 };
    FILTERS.push(Filter { rules, bit, spreads, is_withdrawn: AtomicBool::new(false) })
}

fn in_force() -> impl Iterator<Item = &'static Filter> {
    FILTERS.iter().filter(|filter| !filter.is_withdrawn.load(Relaxed))
}

pub fn has_filters() -> bool {
    in_force().next().is_some()
}

/// The filters, also those to come, that do not bind the calling thread. A thread that it starts has the same.
pub fn exemptions() -> FilterSet {
    if has_filters() { sandbox_exemptions().get() } else { FilterSet::MAX }
}

pub fn set_exemptions(exempt: FilterSet) {
    sandbox_exemptions().set(exempt);
}

/// Runs a classic BPF program over `struct seccomp_data`. `None` for anything that filters do not usually do.
fn verdict(program: &[sock_filter], data: &[u32; 16]) -> Option<u32> {
    let (mut accumulator, mut index, mut scratch, mut next) = (0u32, 0u32, [0u32; 16], 0);
    loop {
        let sock_filter { code, jt, jf, k } = *program.get(next)?;
        let (code, operand) = (u32::from(code), if u32::from(code) & BPF_X != 0 { index } else { k });
        let branch = |is_true: bool| usize::from(if is_true { jt } else { jf });
        next += 1;
        match (code & 7, code & 0xf0) {
            (BPF_LD, BPF_ABS) => accumulator = *data.get(k as usize / 4)?,
            (BPF_LD, BPF_IMM) => accumulator = k,
            (BPF_LD, BPF_MEM) => accumulator = *scratch.get(k as usize)?,
            (BPF_ST, 0) => *scratch.get_mut(k as usize)? = accumulator,
            (BPF_MISC, 0) => index = accumulator,
            (BPF_MISC, 0x80) => accumulator = index,
            (BPF_ALU, BPF_AND) => accumulator &= operand,
            (BPF_ALU, BPF_OR) => accumulator |= operand,
            (BPF_ALU, BPF_RSH) => accumulator = accumulator.checked_shr(operand)?,
            (BPF_JMP, BPF_JA) => next += k as usize,
            (BPF_JMP, BPF_JEQ) => next += branch(accumulator == operand),
            (BPF_JMP, BPF_JGT) => next += branch(accumulator > operand),
            (BPF_JMP, BPF_JGE) => next += branch(accumulator >= operand),
            (BPF_JMP, BPF_JSET) => next += branch(accumulator & operand != 0),
            (BPF_RET, 0) => return Some(k),
            (BPF_RET, BPF_A) => return Some(accumulator),
            _ => return None,
        }
    }
}

fn is_allowed_by(program: &[sock_filter], number: c_long, args: &[usize]) -> bool {
    let mut data = [0; 16];
    (data[0], data[1]) = (number as u32, system::AUDIT_ARCHITECTURE);
    data[4..]
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(args)
        .for_each(|(halves, arg)| *halves = [*arg as u32, (*arg as u64 >> 32) as u32]);
    matches!(verdict(program, &data), Some(libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG))
}

#[cold]
fn is_allowed_by_all(number: c_long, args: &[usize]) -> bool {
    let binding = in_force().fold(!sandbox_exemptions().get(), |binding, filter| binding | filter.spreads);
    in_force().all(|filter| filter.bit & binding == 0 || is_allowed_by(&filter.rules.0, number, args))
}

#[inline]
pub fn allows(number: c_long, args: &[usize]) -> bool {
    FILTERS.iter().next().is_none() || is_allowed_by_all(number, args)
}

/// A new program inherits the filters without being able to read them, and must survive our start-up.
pub fn allows_start_up() -> bool {
    use libc::*;
    let calls = [
        SYS_getpid,
        SYS_getppid,
        SYS_gettid,
        SYS_getcwd,
        SYS_uname,
        SYS_prlimit64,
        SYS_readlinkat,
        SYS_mkdirat,
        system::FSTAT,
        SYS_flock,
        system::FTRUNCATE,
        SYS_mremap,
        SYS_rt_sigaction,
        SYS_rt_sigprocmask,
        SYS_sigaltstack,
        SYS_ppoll,
        SYS_faccessat,
    ];
    calls.into_iter().all(|number| allows(number, &[]))
        && allows(SYS_openat, &[0, 0, (O_RDWR | O_CREAT) as usize])
        && allows(SYS_madvise, &[0, 0, MADV_POPULATE_WRITE as usize])
}

#[cfg(test)]
mod tests {
    use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS, SYS_getpid, SYS_madvise};

    use super::*;

    #[test]
    fn a_filter_is_run_on_the_number_and_the_arguments() {
        let step = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
        let program = [
            step(BPF_LD | BPF_ABS, 0, 0, 0),
            step(BPF_JMP | BPF_JEQ, SYS_madvise as u32, 0, 3),
            step(BPF_LD | BPF_ABS, 32, 0, 0),
            step(BPF_JMP | BPF_JGT, 4, 1, 0),
            step(BPF_RET, SECCOMP_RET_ALLOW, 0, 0),
            step(BPF_RET, SECCOMP_RET_KILL_PROCESS, 0, 0),
        ];

        assert!(is_allowed_by(&program, SYS_madvise, &[9, 9, 4]));
        assert!(!is_allowed_by(&program, SYS_madvise, &[0, 0, 23]) && !is_allowed_by(&program, SYS_getpid, &[]));
        assert!(!is_allowed_by(&[], SYS_getpid, &[]));
    }
}
