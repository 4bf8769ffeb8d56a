//! Signal actions as the kernel has them, for the signals that libc's `sigaction` refuses.

use super::{Result, call};

const SA_RESTORER: usize = 0x0400_0000;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Action {
    pub handler: usize,
    pub flags: usize,
    restorer: usize,
    pub mask: u64,
}

impl Action {
    pub fn of(signal: i32) -> Result<Self> {
        let mut action = Self::default();
        // SAFETY: changes nothing, and writes only `action`.
        unsafe { call(libc::SYS_rt_sigaction, [signal as usize, 0, &raw mut action as usize, size_of::<u64>()]) }?;
        Ok(action)
    }

    /// Another handler, which returns by the same code of libc's as this one.
    pub fn with_handler(self, handler: usize, flags: i32, mask: u64) -> Self {
        Self { handler, flags: flags as usize | self.flags & SA_RESTORER, mask, ..self }
    }

    pub fn has_handler(&self) -> bool {
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&self.handler)
    }

    /// # Safety
    /// The handler, if there is one, is a function of the type that the flags ask for.
    pub unsafe fn install(&self, signal: i32) -> Result<usize> {
        // SAFETY: reads only `self`, whose handler can be entered.
        unsafe { call(libc::SYS_rt_sigaction, [signal as usize, &raw const *self as usize, 0, size_of::<u64>()]) }
    }
}
