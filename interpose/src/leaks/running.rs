//! The search in a process that goes on afterwards.
//!
//! A pointer may be out of sight for a moment: in a pipe, or in the middle of a `free`. So a block counts as lost
//! only if two searches find it so, and the program has run between them.

#![forbid(unsafe_code)]

use cutrace_format::mailbox::Progress;
use cutrace_format::record::Caveat;

use super::graph::Leak;
use super::kernel::Descriptors;
use super::roots::Memory;
use super::{Occasion, findings, reach_from_roots};
use crate::arch::Registers;
use crate::check::device;
use crate::env::caveats;
use crate::heap::central::CENTRAL;
use crate::thread::context::Context;
use crate::thread::holdings::Holdings;
use crate::thread::pause;
use crate::trace::clock;

/// How long the program runs between two pauses.
const BREATH_MICROS: u64 = 20_000;
/// How long the threads get to stop. It doubles with each attempt that fails.
const FIRST_PATIENCE_MICROS: u64 = 40_000;
const ATTEMPTS: u32 = 6;
const IO_URING: &str = "the process uses io_uring; a block that only a pending request points to counts as lost";

#[derive(Default)]
pub struct Search {
    /// The starts of the blocks that the first search found lost, in order.
    suspects: Option<Vec<usize>>,
    failed_pauses: u32,
    next_pause_micros: u64,
}

enum Found {
    Suspects(Vec<usize>),
    Leaks(Vec<Leak>),
}

impl Search {
    /// Pauses the other threads once, at most.
    pub fn step(&mut self, own: &Holdings) -> Progress {
        if clock::micros() < self.next_pause_micros {
            return Progress::Again;
        }
        let Ok(memory) = Memory::open() else { return Progress::MemoryUnreadable };
        let descriptors = Descriptors::list();
        let found = self.search(own, &memory, &descriptors);
        drop(memory);
        self.next_pause_micros = clock::micros() + BREATH_MICROS;
        match found {
            Err(progress) => progress,
            Ok(Found::Suspects(suspects)) if suspects.is_empty() => Progress::Done,
            Ok(Found::Suspects(suspects)) => {
                self.suspects = Some(suspects);
                Progress::Again
            }
            Ok(Found::Leaks(leaks)) => {
                if descriptors.has_io_uring && !leaks.is_empty() {
                    caveats::note(Caveat::Leaks(IO_URING.into()));
                }
                if let Some(mut context) = Context::enter(Registers::here()) {
                    leaks.iter().for_each(|leak| findings::report(&mut context, leak, Occasion::Check));
                }
                Progress::Done
            }
        }
    }

    fn search(&mut self, own: &Holdings, memory: &Memory, descriptors: &Descriptors) -> Result<Found, Progress> {
        let cuda = device::blocks().live();
        let _central = CENTRAL.lock_unless_stuck().ok_or(Progress::HeapLocked)?;
        let mut paused = pause::others(FIRST_PATIENCE_MICROS << self.failed_pauses);
        if paused.unseen > 0 {
            self.failed_pauses += 1;
            return Err(if self.failed_pauses < ATTEMPTS { Progress::Again } else { Progress::ThreadUnpaused });
        }
        paused.holdings.words.extend(descriptors.words());
        let mut graph = reach_from_roots(memory, cuda, [own, &paused.holdings]).ok_or(Progress::MemoryUnreadable)?;
        let scan = &mut memory.scanner(graph.extent());
        let Some(suspects) = &self.suspects else { return Ok(Found::Suspects(graph.unreached(scan))) };
        graph.keep(|node| suspects.binary_search(&node.range.start).is_err());
        Ok(Found::Leaks(graph.lost(scan)))
    }
}
