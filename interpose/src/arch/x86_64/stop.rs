//! Showing a debugger the program as it was at a call, with no frame of ours.
//!
//! `rt_sigreturn` sets every register and the signal mask in one step. A signal that waits for that mask therefore
//! arrives before any instruction has run.

use std::mem::offset_of;

use libc::{REG_CSGSFS, REG_R8, REG_R9, REG_R12, REG_R13, REG_R14, REG_R15, REG_RAX, REG_RBP, REG_RBX};
use libc::{REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};

use crate::arch::{Scene, Stage, WORD};

/// What `rt_sigreturn` reads. The processor wants the floating-point state aligned.
#[repr(C, align(64))]
struct Frame {
    context: libc::ucontext_t,
    floating_point: FloatingPoint,
}

#[repr(C, align(64))]
struct FloatingPoint([u8; 512]);

const fn register(number: i32) -> usize {
    offset_of!(Frame, context.uc_mcontext.gregs) + WORD * number as usize
}

extern "C" fn fill_in<S: Stage>(frame: &mut Frame) {
    let Scene { pc, sp, arguments, result, mask, signal_stack } = S::prepare();
    let registers = &mut frame.context.uc_mcontext.gregs;
    for (position, number) in [REG_RDI, REG_RSI, REG_RDX, REG_RCX, REG_R8, REG_R9].into_iter().enumerate() {
        registers[number as usize] = arguments.get(position) as i64;
    }
    registers[REG_RIP as usize] = pc as i64;
    registers[REG_RSP as usize] = sp as i64;
    if let Some(result) = result {
        registers[REG_RAX as usize] = result as i64;
    }
    frame.context.uc_stack = signal_stack;
    frame.context.uc_mcontext.fpregs = frame.floating_point.0.as_mut_ptr().cast();
    // SAFETY: the kernel's mask is the first word of libc's.
    unsafe { (&raw mut frame.context.uc_sigmask).cast::<u64>().write(mask) };
}

/// Runs with the registers that a hook has restored for its caller, and keeps those that the scene does not set.
#[unsafe(naked)]
extern "C" fn exit<S: Stage>() {
    std::arch::naked_asm!(
        "sub rsp, {size} + 64", "and rsp, -64",
        "mov rdx, rax", "mov rdi, rsp", "mov ecx, {size}", "xor eax, eax", "rep stosb",
        "mov [rsp + {rax}], rdx", "mov [rsp + {rbx}], rbx", "mov [rsp + {rbp}], rbp", "mov [rsp + {r12}], r12",
        "mov [rsp + {r13}], r13", "mov [rsp + {r14}], r14", "mov [rsp + {r15}], r15", "mov [rsp + {segments}], cs",
        "fxsave64 [rsp + {floating_point}]",
        "mov rdi, rsp", "call {fill_in}",
        "mov eax, {sigreturn}", "syscall", "ud2",
        size = const size_of::<Frame>(), floating_point = const offset_of!(Frame, floating_point),
        rax = const register(REG_RAX), rbx = const register(REG_RBX), rbp = const register(REG_RBP),
        r12 = const register(REG_R12), r13 = const register(REG_R13), r14 = const register(REG_R14),
        r15 = const register(REG_R15), segments = const register(REG_CSGSFS),
        fill_in = sym fill_in::<S>, sigreturn = const libc::SYS_rt_sigreturn,
    )
}

/// The code that a hook jumps or returns to in order to show `S`'s scene.
pub fn exit_to<S: Stage>() -> Option<usize> {
    Some(exit::<S> as *const () as usize)
}

/// If the instruction before `return_address` calls through a word of the loader's: where it starts, and that word's
/// address. Such a call can be made again, since it depends on no register.
pub fn linked_call(return_address: usize, read: impl Fn(usize, usize) -> Vec<u8>) -> Option<(usize, usize)> {
    let relative = |end: usize, offset: [u8; 4]| end.wrapping_add_signed(i32::from_le_bytes(offset) as isize);
    let stub = match read(return_address.wrapping_sub(6), 6)[..] {
        [0xff, 0x15, a, b, c, d] => return Some((return_address - 6, relative(return_address, [a, b, c, d]))),
        [_, 0xe8, a, b, c, d] => relative(return_address, [a, b, c, d]),
        _ => return None,
    };
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const BND: &[u8] = &[0xf2];
    let code = read(stub, 11);
    let jump = [ENDBR64, BND].iter().fold(&code[..], |code, prefix| code.strip_prefix(*prefix).unwrap_or(code));
    let [0xff, 0x25, a, b, c, d, ..] = *jump else { return None };
    Some((return_address - 5, relative(stub + code.len() - jump.len() + 6, [a, b, c, d])))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call_in(code: &[u8], return_address: usize) -> Option<(usize, usize)> {
        linked_call(return_address, |start, length| code.iter().copied().skip(start).take(length).collect())
    }

    #[test]
    fn only_calls_through_the_loaders_words_are_repeatable() {
        assert_eq!(call_in(&[0xff, 0x15, 10, 0, 0, 0], 6), Some((0, 16)));
        let call = [0x90, 0xe8, 0, 0, 0, 0];
        assert_eq!(call_in(&[&call[..], &[0xff, 0x25, 4, 0, 0, 0]].concat(), 6), Some((1, 16)));
        let protected_stub = [0xf3, 0x0f, 0x1e, 0xfa, 0xf2, 0xff, 0x25, 4, 0, 0, 0];
        assert_eq!(call_in(&[&call[..], &protected_stub].concat(), 6), Some((1, 21)));
        // A function that changes an argument and then jumps.
        assert_eq!(call_in(&[&call[..], &[0x48, 0x8b, 0x3f, 0xe9, 0, 0, 0, 0]].concat(), 6), None);
        assert_eq!(call_in(&[0x90, 0x90, 0x90, 0x90, 0xff, 0xd0], 6), None);
    }
}
