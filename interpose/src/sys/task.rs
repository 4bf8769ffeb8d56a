//! What `/proc` tells about the process's other threads.

#![forbid(unsafe_code)]

use super::file::File;
use crate::arch::Registers;

/// A thread, by its id.
#[derive(Clone, Copy)]
pub struct Task(pub u32);

/// The system call that a thread is asleep in.
pub struct Sleep {
    /// The call's arguments, the stack pointer and the program counter.
    pub registers: Vec<usize>,
}

impl Sleep {
    /// The kernel does not tell the frame pointer.
    pub fn frame(&self) -> Option<Registers> {
        self.registers.last_chunk().map(|&[sp, pc]| Registers { pc, sp, fp: 0 })
    }
}

impl Task {
    pub fn others() -> impl Iterator<Item = Self> {
        let names = File::open(b"/proc/self/task", libc::O_RDONLY).and_then(|folder| folder.names());
        let ids = names.unwrap_or_default().into_iter().filter_map(|name| str::from_utf8(&name).ok()?.parse().ok());
        ids.filter(|id| *id != super::thread_id()).map(Self)
    }

    /// One of its files in /proc, or nothing.
    pub fn read(self, name: &str) -> String {
        let path = format!("/proc/self/task/{}/{name}", self.0);
        let content = File::open(path.as_bytes(), libc::O_RDONLY).and_then(|file| file.read_all());
        String::from_utf8_lossy(&content.unwrap_or_default()).into()
    }

    /// `None` for a thread that has ended.
    pub fn blocked_signals(self) -> Option<u64> {
        let status = self.read("status");
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let blocked = u64::from_str_radix(field("SigBlk:").unwrap_or("0"), 16).ok()?;
        (!field("State:")?.starts_with(['Z', 'X'])).then_some(blocked)
    }

    pub fn is_debugged(self) -> bool {
        self.read("status").lines().any(|line| line.strip_prefix("TracerPid:").is_some_and(|id| id.trim() != "0"))
    }

    /// `None` for a thread that is running.
    pub fn sleep(self) -> Option<Sleep> {
        let line = self.read("syscall");
        let mut words = line.split_whitespace();
        let _call: libc::c_long = words.next()?.parse().ok()?;
        let registers = words.filter_map(|word| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
        Some(Sleep { registers })
    }
}
