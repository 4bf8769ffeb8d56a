//! The words that the collector shares with a running process: the ring's counters and the slots' states.
//!
//! They have to be mapped, since a slot changes hands by compare-and-swap. Anybody may cut the file, and touching
//! a page past its end raises SIGBUS. The handler here puts zeros in that page's place, and the access goes on.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst, compiler_fence};

use cutrace_format::header::{CONTROL_OFFSET, Header, STATES_OFFSET};
use cutrace_format::ring::{Control, Ring};
use memmap2::{MmapOptions, MmapRaw};

thread_local! {
    /// The start and length of the mapping that this thread is using. The handler clears it when it replaces that.
    static IN_USE: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

static EARLIER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

extern "C" fn on_bus_error(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the field is an integer that the kernel has set or zeroed.
    let address = unsafe { info.si_addr() } as usize;
    if let Some((start, length)) = IN_USE.take()
        && (start..start + length).contains(&address)
    {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the range is a `SharedRing`'s own mapping, of atomics for which zero is a value.
        if unsafe { libc::mmap(start as _, length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) } as usize == start
        {
            return;
        }
    }
    if let Some(earlier) = EARLIER_ACTION.get() {
        // SAFETY: the action was in force before. It gets the fault when the instruction runs again.
        unsafe { libc::sigaction(signal, earlier, std::ptr::null_mut()) };
    }
}

fn install_handler() -> libc::sigaction {
    // SAFETY: zeros are a valid action, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let (mut ours, mut earlier): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        ours.sa_sigaction = on_bus_error as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, &mut earlier);
        earlier
    }
}

/// Lets this thread's faults reach the handler, whatever mask the process was started with.
pub(super) fn expect_faults() {
    // SAFETY: zeros are an empty set, and unblocking a signal that only faults raise runs no code.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut set, libc::SIGBUS);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
    }
}

pub(super) struct SharedRing {
    mapping: MmapRaw,
    slots: usize,
}

impl SharedRing {
    pub fn map(file: &File, header: &Header) -> io::Result<Self> {
        EARLIER_ACTION.get_or_init(install_handler);
        let mapping = MmapOptions::new().len(header.slot_offset(0) as usize).map_raw(file)?;
        // Reading ahead would fill the page cache with the holes of the slots.
        mapping.advise(memmap2::Advice::Random).ok();
        Ok(Self { mapping, slots: header.slots as usize })
    }

    /// Once the file has been cut, the ring looks as if it had never been used.
    pub fn with<R>(&self, action: impl FnOnce(Ring) -> R) -> R {
        let start = self.mapping.as_ptr();
        // SAFETY: the mapping covers the control words and one state for each slot, both aligned. Every
        // process uses them only as atomics, for which any bytes are valid.
        let ring = unsafe {
            let states = std::slice::from_raw_parts(start.add(STATES_OFFSET).cast::<AtomicU32>(), self.slots);
            Ring { control: &*start.add(CONTROL_OFFSET).cast::<Control>(), states }
        };
        IN_USE.set(Some((start as usize, self.mapping.len())));
        compiler_fence(SeqCst);
        let result = action(ring);
        compiler_fence(SeqCst);
        IN_USE.set(None);
        result
    }
}
