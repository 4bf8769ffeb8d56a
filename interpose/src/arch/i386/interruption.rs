//! A system call that a signal has interrupted. Here it can only be made again as a whole, and only the signal's
//! sender can tell which it was, since libc's calls all go through one place in the vDSO.

use std::ffi::c_long;

use libc::{REG_EAX, REG_EBP, REG_EBX, REG_ECX, REG_EDI, REG_EDX, REG_EIP, REG_ESI, REG_ESP, ucontext_t};

/// `int 0x80`. The kernel returns behind one from the vDSO's faster entries too.
const SYSCALL: [u8; 2] = [0xcd, 0x80];
pub const CONTINUATION_BYTES: usize = 4;
pub const RESTARTED_ON_REQUEST: &[c_long] = &[];

/// The call that a thread had only just left.
#[derive(Clone, Copy)]
pub struct SystemCall {
    pub number: Option<c_long>,
    pub arguments: [usize; 6],
    pub result: Option<isize>,
    pub transferred: usize,
}

impl SystemCall {
    /// `hint` gets the arguments, the stack pointer and the program counter. `read` gives the readable bytes of a range.
    ///
    /// # Safety
    /// The kernel has made the context for the running handler.
    pub unsafe fn take(
        context: &mut ucontext_t,
        hint: impl FnOnce([u64; 8]) -> Option<u32>,
        read: fn(usize, usize) -> Vec<u8>,
    ) -> Option<Self> {
        let get = |register: i32| context.uc_mcontext.gregs[register as usize] as usize;
        if read(get(REG_EIP).checked_sub(SYSCALL.len())?, SYSCALL.len()) != SYSCALL {
            return None;
        }
        let registers = [REG_EBX, REG_ECX, REG_EDX, REG_ESI, REG_EDI, REG_EBP, REG_ESP, REG_EIP].map(get);
        let number = hint(registers.map(|register| register as u64)).map(|number| number as c_long);
        let [arguments @ .., _, _] = registers;
        Some(Self { number, arguments, result: Some(get(REG_EAX) as isize), transferred: 0 })
    }

    /// The call ends with this result when the handler returns.
    pub fn finish(self, context: &mut ucontext_t, result: isize) {
        context.uc_mcontext.gregs[REG_EAX as usize] = result as i32;
    }

    /// The call is made again when the handler returns.
    pub fn repeat(self, context: &mut ucontext_t, number: c_long) {
        self.finish(context, number as isize);
        let pc = &mut context.uc_mcontext.gregs[REG_EIP as usize];
        *pc = pc.wrapping_sub(SYSCALL.len() as i32);
    }

    /// Returns, which says that no other call can take this one's place.
    ///
    /// # Safety
    /// Nothing is required here.
    pub unsafe fn continue_as(self, _: &ucontext_t, _number: c_long, _arguments: [usize; 6], _mask: u64) {}
}
