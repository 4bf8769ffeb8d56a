//! What a guarded block's span knows beyond other spans.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// Which part of the pool a sampled block takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Share {
    /// Among the first of its stack.
    First = 1,
    /// A later one.
    Later = 2,
}

/// A sampled block's place in the pool.
#[derive(Debug, Clone, Copy)]
pub struct Ticket {
    pub share: Share,
    /// A hash of the innermost frames of its stack.
    pub site: u16,
    /// For a block in the pool's reserves: a hash of the library that it counts against. Otherwise 0.
    pub library: u8,
}

pub struct Guarding {
    /// A [`Ticket`], or 0 for a block that an option has asked to guard.
    ticket: AtomicU32,
    /// Only the pages beside the block are shut, and not the whole span.
    pub is_sparse: AtomicBool,
    /// Once freed, the block is filled like any other, and not shut.
    pub keeps_pages: AtomicBool,
    /// How many stray accesses its guards have stopped.
    pub faults: AtomicU32,
}

impl Guarding {
    pub const fn new() -> Self {
        Self {
            ticket: AtomicU32::new(0),
            is_sparse: AtomicBool::new(false),
            keeps_pages: AtomicBool::new(false),
            faults: AtomicU32::new(0),
        }
    }

    pub fn reset(&self, ticket: Option<Ticket>, is_sparse: bool) {
        let pack =
            |ticket: Ticket| (ticket.share as u32) << 24 | u32::from(ticket.library) << 16 | u32::from(ticket.site);
        self.ticket.store(ticket.map_or(0, pack), Relaxed);
        self.is_sparse.store(is_sparse, Relaxed);
        self.keeps_pages.store(false, Relaxed);
        self.faults.store(0, Relaxed);
    }

    pub fn ticket(&self) -> Option<Ticket> {
        let packed = self.ticket.load(Relaxed);
        let share = [Share::First, Share::Later].into_iter().find(|share| *share as u32 == packed >> 24)?;
        Some(Ticket { share, site: packed as u16, library: (packed >> 16) as u8 })
    }
}
