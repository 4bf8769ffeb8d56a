//! A load that gives 0 where a plain one would fault.
//!
//! Its instruction has a prefix that changes nothing and that no compiler emits. The signal handler knows it by
//! that, and skips it.

use std::arch::asm;

use libc::ucontext_t;

/// The places of the result and of the instruction pointer in a signal's context.
#[cfg(target_arch = "x86_64")]
const REGISTERS: [i32; 2] = [libc::REG_RAX, libc::REG_RIP];
#[cfg(target_arch = "x86")]
const REGISTERS: [i32; 2] = [libc::REG_EAX, libc::REG_EIP];

/// For an address that is valid unless the program has gone wrong. It cannot be forgiven while the fault's signal is
/// blocked, as it is in that signal's own handler.
#[inline(always)]
pub fn load(base: usize, offset: usize) -> usize {
    let word;
    macro_rules! load_into {
        ($register:tt) => {
            asm!(
                ".byte 0x3e", concat!("mov ", $register, ", [{} + {}]"),
                in(reg) base, in(reg) offset, lateout($register) word, options(nostack, readonly, preserves_flags),
            )
        };
    }
    // SAFETY: it only reads, out of the compiler's sight, and a fault ends as if it had read 0.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        load_into!("rax");
        #[cfg(target_arch = "x86")]
        load_into!("eax");
    }
    word
}

/// The length of [`load`]'s instruction, if `code` starts with that.
fn length_of_load(code: &[u8]) -> Option<usize> {
    let (prefixes, rest) = match code {
        [0x3e, 0x48..=0x4b, rest @ ..] if cfg!(target_arch = "x86_64") => (2, rest),
        [0x3e, rest @ ..] => (1, rest),
        _ => return None,
    };
    // Some base registers can only be named with a displacement, of one byte.
    match rest {
        [0x8b, 0x04, ..] => Some(prefixes + 3),
        [0x8b, 0x44, ..] => Some(prefixes + 4),
        _ => None,
    }
}

/// Whether `code` starts with [`load`]'s instruction.
pub fn is_load(code: &[u8]) -> bool {
    length_of_load(code).is_some()
}

/// # Safety
/// `context` belongs to a signal that has interrupted a [`load`], and whose handler is running.
pub unsafe fn complete(context: *mut ucontext_t) {
    // SAFETY: both are in the kernel's frame, and the instruction has four bytes or more. Volatile, because only the
    // kernel reads them again.
    unsafe {
        let [result, next] = REGISTERS.map(|index| &raw mut (*context).uc_mcontext.gregs[index as usize]);
        let length = length_of_load(&*(next.read() as usize as *const [u8; 4])).unwrap_or(0);
        result.write_volatile(0);
        next.write_volatile(next.read().wrapping_add(length as libc::greg_t));
    }
}
