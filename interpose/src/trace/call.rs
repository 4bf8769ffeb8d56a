//! A hooked function's name, and its id in the trace.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU16, AtomicU32, Ordering::Relaxed};

use cutrace_format::CallId;
use cutrace_format::record::Record;

use crate::env::generation;

pub struct Call {
    pub name: &'static str,
    /// A hash of the name, for keys.
    pub tag: u64,
    id: AtomicU16,
    /// The generation of the trace that has the name.
    logged: AtomicU32,
}

impl Call {
    pub const fn new(name: &'static str) -> Self {
        let (mut tag, mut index) = (0xcbf2_9ce4_8422_2325_u64, 0);
        while index < name.len() {
            tag = (tag ^ name.as_bytes()[index] as u64).wrapping_mul(0x100_0000_01b3);
            index += 1;
        }
        Self { name, tag, id: AtomicU16::new(0), logged: AtomicU32::new(0) }
    }

    /// The function's id, which the current trace is made to define.
    pub fn id(&self) -> CallId {
        static LAST_ID: AtomicU16 = AtomicU16::new(0);
        if self.id.load(Relaxed) == 0 {
            let _ = self.id.compare_exchange(0, LAST_ID.fetch_add(1, Relaxed) + 1, Relaxed, Relaxed);
        }
        let (id, generation) = (self.id.load(Relaxed), generation::of_trace());
        if self.logged.load(Relaxed) != generation {
            super::records::append(&Record::Call { id, name: self.name.into() });
            self.logged.store(generation, Relaxed);
        }
        id
    }
}
