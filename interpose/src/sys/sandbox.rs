//! The seccomp filters that the program has installed. A filter may kill the process for a system call
//! that the program itself never makes, so each of ours is run past them first.

use libc::{
    BPF_A, BPF_ABS, BPF_ALU, BPF_AND, BPF_IMM, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_MEM,
    BPF_MISC, BPF_OR, BPF_RET, BPF_RSH, BPF_ST, BPF_X, sock_filter, sock_fprog,
};

use super::list::List;
use super::memory::read_available;
use crate::arch;

type Filter = Vec<sock_filter>;

static FILTERS: List<Filter> = List::new();

/// Takes note of the `sock_fprog` at this address, which the program is about to install.
pub fn expect_filter(address: usize) {
    let header = read_available(address, size_of::<sock_fprog>());
    let (Some(length), Some(start)) =
        (header.first_chunk(), header.last_chunk().filter(|_| header.len() == size_of::<sock_fprog>()))
    else {
        return;
    };
    let bytes = read_available(
        usize::from_ne_bytes(*start),
        usize::from(u16::from_ne_bytes(*length)) * size_of::<sock_filter>(),
    );
    let instruction = |&[a, b, jt, jf, k @ ..]: &[u8; 8]| sock_filter {
        code: u16::from_ne_bytes([a, b]),
        jt,
        jf,
        k: u32::from_ne_bytes(k),
    };
    // The kernel refuses an empty one; some programs probe with it.
    if bytes.len() >= size_of::<sock_filter>() {
        FILTERS.push(bytes.as_chunks().0.iter().map(instruction).collect());
    }
}

/// Strict mode allows nothing that we need.
pub fn expect_strict_mode() {
    FILTERS.push(Vec::new());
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

#[cold]
fn is_allowed_by(filter: &Filter, number: i64, args: &[usize]) -> bool {
    let mut data = [0; 16];
    (data[0], data[1]) = (number as u32, arch::AUDIT_ARCHITECTURE);
    data[4..]
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(args)
        .for_each(|(halves, arg)| *halves = [*arg as u32, (*arg >> 32) as u32]);
    matches!(verdict(filter, &data), Some(libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG))
}

#[inline]
pub fn allows(number: i64, args: &[usize]) -> bool {
    FILTERS.iter().all(|filter| is_allowed_by(filter, number, args))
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
        SYS_fstat,
        SYS_flock,
        SYS_ftruncate,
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
        let program = vec![
            step(BPF_LD | BPF_ABS, 0, 0, 0),
            step(BPF_JMP | BPF_JEQ, SYS_madvise as u32, 0, 3),
            step(BPF_LD | BPF_ABS, 32, 0, 0),
            step(BPF_JMP | BPF_JGT, 4, 1, 0),
            step(BPF_RET, SECCOMP_RET_ALLOW, 0, 0),
            step(BPF_RET, SECCOMP_RET_KILL_PROCESS, 0, 0),
        ];

        assert!(is_allowed_by(&program, SYS_madvise, &[9, 9, 4]));
        assert!(!is_allowed_by(&program, SYS_madvise, &[0, 0, 23]) && !is_allowed_by(&program, SYS_getpid, &[]));
        assert!(!is_allowed_by(&Vec::new(), SYS_getpid, &[]));
    }
}
