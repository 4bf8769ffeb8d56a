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
        self.ticket.store(ticket.map_or(0, |ticket| (ticket.share as u32) << 16 | u32::from(ticket.site)), Relaxed);
        self.is_sparse.store(is_sparse, Relaxed);
        self.keeps_pages.store(false, Relaxed);
        self.faults.store(0, Relaxed);
    }

    pub fn ticket(&self) -> Option<Ticket> {
        let packed = self.ticket.load(Relaxed);
        let share = [Share::First, Share::Later].into_iter().find(|share| *share as u32 == packed >> 16)?;
        Some(Ticket { share, site: packed as u16 })
    }
}
