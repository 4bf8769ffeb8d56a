//! How `cutrace check` talks to a running process.
//!
//! The request lies in the live trace, which only its owner can write. [`SIGNAL`] merely makes a thread look there.
//! For each signal the thread does one short step of the check, and the command sends the next.
//!
//! ```text
//! command    request = R    signal            signal            request = 0
//! process                       Working  Again    Working  Done
//! ```

use std::sync::atomic::AtomicU32;

use crate::field;
use crate::header::STATES_OFFSET;

/// glibc keeps this one for itself, to change all threads' user ids. So no program blocks it, waits for it or
/// handles it.
pub const SIGNAL: i32 = 33;
/// `SIGSYS`, queued with a [`CallHint`]; see [`Listener::AwaitingContact`].
pub const FIRST_CONTACT: i32 = 31;
pub const MAILBOX_BYTES: usize = size_of::<Mailbox>();
/// It follows the ring's [`Control`](crate::ring::Control), and starts with [`Mailbox::request`].
pub const MAILBOX_OFFSET: usize = STATES_OFFSET - MAILBOX_BYTES;
#[cfg(not(loom))]
const _: () = assert!(crate::header::CONTROL_OFFSET + size_of::<crate::ring::Control>() <= MAILBOX_OFFSET);

/// A request with this bit asks for a leak search too. The others tell requests apart.
pub const WITH_LEAKS: u32 = 1;

/// The command writes the first word, and the process the rest.
#[repr(C)]
#[derive(Debug, Default)]
pub struct Mailbox {
    /// 0 while no command is sending signals.
    pub request: AtomicU32,
    /// A [`Listener`].
    pub listener: AtomicU32,
    /// Raised at the end of each step, after the words below.
    pub steps: AtomicU32,
    /// The request that the words below are about.
    pub answered: AtomicU32,
    /// A [`Progress`].
    pub progress: AtomicU32,
    /// The longest step so far.
    pub pause_micros: AtomicU32,
}

/// Whether the process can be sent the signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listener {
    /// It is starting, or its library is older than this protocol.
    Absent,
    Ready,
    /// It is about to exit or to exec.
    Leaving,
    /// Its seccomp filter would not let a handler return.
    Sandboxed,
    /// It has inherited [`SIGNAL`] as ignored, which is how `posix_spawn` leaves it. While that is so, it takes
    /// [`FIRST_CONTACT`] in its place.
    AwaitingContact,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// It needs another signal.
    Again,
    /// A thread is in the middle of a step.
    Working,
    Done,
    /// The heap stayed locked, so not all of it was checked.
    HeapLocked,
    /// The fill patterns were checked. The leak search could not read the process's memory.
    MemoryUnreadable,
    /// The fill patterns were checked. A thread could not be held still for the leak search.
    ThreadUnpaused,
}

/// [`Mailbox`]'s words, for a reader that has bytes instead of a mapping.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Content {
    pub request: u32,
    pub listener: Listener,
    pub steps: u32,
    pub answered: u32,
    /// `None` for a later release's.
    pub progress: Option<Progress>,
    pub pause_micros: u32,
}

impl Content {
    pub fn parse(bytes: &[u8; MAILBOX_BYTES]) -> Self {
        use {Listener::*, Progress::*};
        let [request, listener, steps, answered, progress, pause_micros] =
            std::array::from_fn(|index| u32::from_le_bytes(field(bytes, 4 * index)));
        let listener = [Ready, Leaving, Sandboxed, AwaitingContact]
            .into_iter()
            .find(|each| *each as u32 == listener)
            .unwrap_or(Absent);
        let all = [Again, Working, Done, HeapLocked, MemoryUnreadable, ThreadUnpaused];
        let progress = all.into_iter().find(|each| *each as u32 == progress);
        Self { request, listener, steps, answered, progress, pause_micros }
    }
}

/// Which system call the signal's sender saw the thread in. A handler is not told that, and needs it to resume the
/// call. It travels in `si_errno`, with a digest of the registers, since the thread may have moved on. It is
/// never 0, which tells it from what `sigqueue` sends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CallHint(pub u32);

impl CallHint {
    const NUMBERS: u32 = 1 << 10;

    fn digest(registers: impl IntoIterator<Item = u64>) -> u32 {
        let mix = |hash: u32, register: u64| (hash.rotate_left(15) ^ register as u32).wrapping_mul(0x9e37_79b1);
        registers.into_iter().fold(0, mix) / Self::NUMBERS
    }

    /// From a thread's `syscall` file in /proc: the number, six arguments, the stack pointer and the program counter.
    pub fn parse(line: &str) -> Self {
        let mut words = line.split_whitespace();
        match words.next().and_then(|word| word.parse::<u32>().ok()) {
            Some(number) if number < Self::NUMBERS - 1 => {
                let registers = words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
                Self(Self::digest(registers) * Self::NUMBERS + number + 1)
            }
            _ => Self(Self::NUMBERS),
        }
    }

    /// The call's number, if these are still the thread's registers, in the order of that file.
    pub fn number_for(self, registers: [u64; 8]) -> Option<u32> {
        (self.0 % Self::NUMBERS).checked_sub(1).filter(|_| self.0 / Self::NUMBERS == Self::digest(registers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_holds_only_while_the_thread_is_in_the_same_call() {
        let hint = CallHint::parse("0 0x3 0x7ffd10 0x1 0x0 0x0 0x0 0x7ffd00 0x401000\n");
        assert_eq!(hint.number_for([3, 0x7ffd10, 1, 0, 0, 0, 0x7ffd00, 0x401000]), Some(0));
        assert_eq!(hint.number_for([4, 0x7ffd10, 1, 0, 0, 0, 0x7ffd00, 0x401000]), None);
        for line in ["running", "-1 0x7ffd00 0x401000", ""] {
            assert_eq!(CallHint::parse(line).number_for([0; 8]), None);
        }
    }
}
