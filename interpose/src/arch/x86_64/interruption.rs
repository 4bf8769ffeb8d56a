//! A system call that a signal has interrupted, and the ways back into it.
//!
//! Most calls can simply be made again. The others need different arguments, or the kernel's note of the time that
//! is left, which `sigreturn` wipes. For those the handler restores the registers itself and enters a stub, which
//! makes the call on the program's stack and then returns to the instruction after the program's own.
//!
//! ```text
//! the stub's stack pointer                the program's
//! | StubFrame            | red zone      | its frames ...
//! ```

use std::arch::{asm, global_asm};
use std::ffi::c_long;
use std::mem::offset_of;

use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP, ucontext_t};

use super::{RED_ZONE, call_number};
use crate::arch::Registers;

const SYSCALL: [u8; 2] = [0x0f, 0x05];
const ARGUMENTS: [i32; 6] = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9];
/// The stack that [`SystemCall::continue_as`] needs under the program's pointer.
pub const CONTINUATION_BYTES: usize = size_of::<StubFrame>() + RED_ZONE;

/// Calls that the kernel makes again only for a handler with `SA_RESTART`.
pub const RESTARTED_ON_REQUEST: &[c_long] = {
    use libc::*;
    &[
        SYS_read,
        SYS_readv,
        SYS_write,
        SYS_writev,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_sendto,
        SYS_sendmsg,
        SYS_accept,
        SYS_accept4,
        SYS_connect,
        SYS_wait4,
        SYS_waitid,
        SYS_futex,
        SYS_flock,
    ]
};

#[repr(C)]
struct StubFrame {
    return_address: usize,
    number: c_long,
    arguments: [usize; 6],
    programs_arguments: [usize; 6],
    /// Added to a result that is no error, and given in place of one unless it is 0.
    transferred: usize,
    mask: u64,
}

// No instruction changes the stack pointer or the flags, so a signal finds the frame wherever it comes.
global_asm!(
    ".pushsection .text.cutrace_continuation, \"ax\", @progbits",
    ".irp name, cutrace_continuation, cutrace_continuation_called",
    ".globl \\name", ".hidden \\name",
    ".endr",
    "cutrace_continuation:",
    ".cfi_startproc", ".cfi_def_cfa rsp, {bytes}", ".cfi_offset rip, -{bytes}",
    "mov eax, {sigprocmask}", "mov edi, {set}", "lea rsi, [rsp + {mask}]", "mov edx, 0", "mov r10d, 8", "syscall",
    "mov rax, [rsp + {number}]",
    "mov rdi, [rsp + {new}]", "mov rsi, [rsp + {new} + 8]", "mov rdx, [rsp + {new} + 16]",
    "mov r10, [rsp + {new} + 24]", "mov r8, [rsp + {new} + 32]", "mov r9, [rsp + {new} + 40]",
    "syscall",
    "cutrace_continuation_called:",
    "cqo", "mov rcx, rdx", "jrcxz 2f",
    "mov rcx, [rsp + {transferred}]", "jrcxz 3f", "mov eax, 0",
    "2:", "mov rcx, [rsp + {transferred}]", "lea rax, [rax + rcx]",
    "3:",
    "mov rdi, [rsp + {old}]", "mov rsi, [rsp + {old} + 8]", "mov rdx, [rsp + {old} + 16]",
    "mov r10, [rsp + {old} + 24]", "mov r8, [rsp + {old} + 32]", "mov r9, [rsp + {old} + 40]",
    "ret {bytes} - 8",
    ".cfi_endproc",
    ".popsection",
    bytes = const CONTINUATION_BYTES,
    sigprocmask = const libc::SYS_rt_sigprocmask,
    set = const libc::SIG_SETMASK,
    mask = const offset_of!(StubFrame, mask),
    number = const offset_of!(StubFrame, number),
    new = const offset_of!(StubFrame, arguments),
    old = const offset_of!(StubFrame, programs_arguments),
    transferred = const offset_of!(StubFrame, transferred),
);

unsafe extern "C" {
    fn cutrace_continuation();
    fn cutrace_continuation_called();
}

/// The call that a thread was in, or had only just left.
#[derive(Clone, Copy)]
pub struct SystemCall {
    /// The kernel does not tell a handler.
    pub number: Option<c_long>,
    /// As the program gave them.
    pub arguments: [usize; 6],
    /// `None` if the kernel was about to make the call again.
    pub result: Option<isize>,
    /// The bytes that were sent or received before that result, in earlier parts of the call.
    pub transferred: usize,
}

fn get(context: &ucontext_t, register: i32) -> usize {
    context.uc_mcontext.gregs[register as usize] as usize
}

fn set(context: &mut ucontext_t, register: i32, value: usize) {
    context.uc_mcontext.gregs[register as usize] = value as i64;
}

impl SystemCall {
    /// Finds the call, and sets the context to the instruction after it. One of the three ways back must follow.
    /// `hint` gets the arguments, the stack pointer and the program counter. `read` gives the readable bytes of a range.
    ///
    /// # Safety
    /// The kernel has made the context for the running handler.
    pub unsafe fn take(
        context: &mut ucontext_t,
        hint: impl FnOnce([u64; 8]) -> Option<u32>,
        read: fn(usize, usize) -> Vec<u8>,
    ) -> Option<Self> {
        let [pc, sp, rax] = [REG_RIP, REG_RSP, REG_RAX].map(|register| get(context, register));
        let called = cutrace_continuation_called as *const () as usize;
        if (cutrace_continuation as *const () as usize..=called).contains(&pc) {
            // SAFETY: all through the stub, the stack pointer is the frame's address.
            let frame = unsafe { (sp as *const StubFrame).read_unaligned() };
            let arguments = frame.programs_arguments;
            ARGUMENTS.into_iter().zip(arguments).for_each(|(register, value)| set(context, register, value));
            set(context, REG_RIP, frame.return_address);
            set(context, REG_RSP, sp + CONTINUATION_BYTES);
            let result = Some(if pc == called { rax as isize } else { -libc::EINTR as isize });
            return Some(Self { number: Some(frame.number), arguments, result, transferred: frame.transferred });
        }

        // The instruction leaves the address after itself in rcx.
        let (after, arguments) = (get(context, REG_RCX), ARGUMENTS.map(|register| get(context, register)));
        if after != pc && after != pc.wrapping_add(SYSCALL.len()) {
            return None;
        }
        let instruction = after.checked_sub(SYSCALL.len())?;
        if read(instruction, SYSCALL.len()) != SYSCALL {
            return None;
        }
        if after != pc {
            set(context, REG_RIP, after);
            return Some(Self { number: Some(rax as c_long), arguments, result: None, transferred: 0 });
        }
        let [a, b, c, d, e, f] = arguments;
        let hinted = hint([a, b, c, d, e, f, sp, pc].map(|register| register as u64));
        let at = Registers { pc: instruction, sp, fp: get(context, libc::REG_RBP) };
        let number = hinted.or_else(|| call_number::find(at, read)).map(c_long::from);
        Some(Self { number, arguments, result: Some(rax as isize), transferred: 0 })
    }

    /// The call ends with this result when the handler returns.
    pub fn finish(self, context: &mut ucontext_t, result: isize) {
        set(context, REG_RAX, result as usize);
    }

    /// The call is made again when the handler returns.
    pub fn repeat(self, context: &mut ucontext_t, number: c_long) {
        set(context, REG_RAX, number as usize);
        set(context, REG_RIP, get(context, REG_RIP) - SYSCALL.len());
    }

    /// Leaves the handler without `sigreturn`, and makes another call in place of this one.
    ///
    /// # Safety
    /// The context is the running handler's, signals are blocked, and nothing on the current stack is needed any
    /// more. [`CONTINUATION_BYTES`] under the program's stack pointer are writable. The new call touches only what
    /// this one may.
    pub unsafe fn continue_as(self, context: &ucontext_t, number: c_long, arguments: [usize; 6], mask: u64) -> ! {
        const EXTENDED_MAGIC: u32 = 0x4650_5853;
        let frame = StubFrame {
            return_address: get(context, REG_RIP),
            number,
            arguments,
            programs_arguments: self.arguments,
            transferred: self.transferred,
            mask,
        };
        let vectors = context.uc_mcontext.fpregs;
        // SAFETY: the kernel describes what it has saved in the last bytes of the legacy area: `struct _fpx_sw_bytes`.
        let (magic, features) = unsafe { (*vectors.byte_add(464).cast::<u32>(), *vectors.byte_add(472).cast::<u64>()) };
        let features = if magic == EXTENDED_MAGIC { features } else { 0 };
        let preserved = [libc::REG_RBX, libc::REG_RBP, libc::REG_R12, libc::REG_R13, libc::REG_R14, libc::REG_R15]
            .map(|register| get(context, register));
        // SAFETY: every register gets the program's value, here or in the stub, but for the three that a system call
        // changes. Without a signal stack the frame's place overlaps the saved vectors, so those are restored first.
        unsafe {
            asm!(
                "mov r11, rax", "or r11, rdx", "jz 2f", "xrstor64 [r8]", "jmp 3f",
                "2:", "fxrstor64 [r8]",
                "3:", "mov r8, rdi", "rep movsb",
                "mov rbx, [r9]", "mov rbp, [r9 + 8]", "mov r12, [r9 + 16]",
                "mov r13, [r9 + 24]", "mov r14, [r9 + 32]", "mov r15, [r9 + 40]",
                "push r10", "popfq", "mov rsp, r8", "jmp {stub}",
                stub = sym cutrace_continuation,
                in("rax") features & 0xffff_ffff, in("rdx") features >> 32, in("r8") vectors,
                in("rsi") &frame, in("rdi") get(context, REG_RSP) - CONTINUATION_BYTES, in("rcx") size_of::<StubFrame>(),
                in("r9") &preserved, in("r10") get(context, libc::REG_EFL),
                options(noreturn),
            )
        }
    }
}
