//! Who holds how much memory: now, and at the peak.

use std::num::NonZeroU32;

use cutrace_format::StackId;
use cutrace_format::finding::Region;
use cutrace_format::inventory::Total;
use serde::Serialize;

use super::by_stack::ByStack;
use crate::replay::{Block, Gaps};
use crate::text::{grouped, size};
use crate::trace::Trace;

/// The kinds of memory that are accounted for, in the order of every array with one value for each.
pub const REGIONS: [Region; 4] = [Region::Heap, Region::Device, Region::Pinned, Region::Managed];

#[inline]
pub(super) fn index_of_region(region: Region) -> usize {
    REGIONS.iter().position(|known| *known == region).unwrap_or(0)
}

/// What one stack, or all together, did with one kind of memory. Sizes are those asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// Successful allocations; a resize is one too.
    pub allocations: u64,
    /// Their sizes together.
    pub allocated_bytes: u64,
    /// Allocations that their thread freed before it made another.
    pub temporary: u64,
    /// Bytes live when the process had most of this kind of memory, as far as the trace shows.
    pub peak_bytes: u64,
    /// Bytes live at the end.
    pub live_bytes: u64,
    /// Blocks live at the end.
    pub live_blocks: u64,
}

/// One of the figures of a [`Usage`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// Bytes live at the peak.
    Peak,
    /// Bytes live at the end.
    Live,
    /// The number of allocations.
    Allocations,
    /// The bytes of all allocations.
    Allocated,
    /// The number of temporary allocations.
    Temporary,
}

impl Measure {
    pub(crate) const ALL: [Self; 5] = [Self::Peak, Self::Live, Self::Allocations, Self::Allocated, Self::Temporary];

    /// Reads the figure.
    pub fn of(self, usage: &Usage) -> u64 {
        match self {
            Self::Peak => usage.peak_bytes,
            Self::Live => usage.live_bytes,
            Self::Allocations => usage.allocations,
            Self::Allocated => usage.allocated_bytes,
            Self::Temporary => usage.temporary,
        }
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Peak => "at the peak",
            Self::Live => "live at the end",
            Self::Allocations => "allocations",
            Self::Allocated => "bytes allocated",
            Self::Temporary => "temporary allocations",
        }
    }

    /// Whether the figure is right in spite of these gaps.
    pub(crate) fn is_known(self, gaps: &Gaps) -> bool {
        if self == Self::Live { gaps.knows_live_memory() } else { gaps.is_complete() }
    }

    pub(crate) fn is_bytes(self) -> bool {
        !matches!(self, Self::Allocations | Self::Temporary)
    }

    pub(crate) fn show(self, figure: u64) -> String {
        if self.is_bytes() { size(figure) } else { grouped(figure) }
    }
}

impl Usage {
    pub(crate) fn add(&mut self, other: &Self) {
        self.allocations += other.allocations;
        self.allocated_bytes = self.allocated_bytes.saturating_add(other.allocated_bytes);
        self.temporary += other.temporary;
        self.peak_bytes = self.peak_bytes.saturating_add(other.peak_bytes);
        self.live_bytes = self.live_bytes.saturating_add(other.live_bytes);
        self.live_blocks = self.live_blocks.saturating_add(other.live_blocks);
    }
}

/// A stack's share of the peak is not copied at each new peak, only before the stack's next change.
struct Account {
    stack: StackId,
    usage: Usage,
    /// The peak that `usage.peak_bytes` is for.
    peak_number: u64,
}

impl Account {
    #[inline]
    fn settled(&mut self, peak_number: u64) -> &mut Usage {
        if self.peak_number != peak_number {
            (self.usage.peak_bytes, self.peak_number) = (self.usage.live_bytes, peak_number);
        }
        &mut self.usage
    }
}

#[inline(never)]
fn open_account(accounts: &mut Vec<Account>, stack: StackId) -> NonZeroU32 {
    let number = NonZeroU32::MIN.saturating_add(accounts.len() as u32);
    accounts.push(Account { stack, usage: Usage::default(), peak_number: 0 });
    number
}

/// The accounts of one kind of memory.
pub(super) struct Ledger {
    /// In the order of their first use.
    accounts: Vec<Account>,
    /// Indices into `accounts`, counted from 1.
    numbers: ByStack<Option<NonZeroU32>>,
    pub live_bytes: u64,
    peak_bytes: u64,
    peak_number: u64,
    pub peak_micros: u64,
}

impl Ledger {
    pub fn new(trace: &Trace) -> Self {
        let numbers = ByStack::new(trace.dense_stacks());
        Self { accounts: Vec::new(), numbers, live_bytes: 0, peak_bytes: 0, peak_number: 0, peak_micros: 0 }
    }

    #[inline(always)]
    fn usage(&mut self, stack: StackId) -> &mut Usage {
        let number = *self.numbers.entry(stack).get_or_insert_with(|| open_account(&mut self.accounts, stack));
        self.accounts[number.get() as usize - 1].settled(self.peak_number)
    }

    #[inline(always)]
    pub fn begin(&mut self, block: &Block) {
        let usage = self.usage(block.stack);
        usage.allocations += 1;
        usage.allocated_bytes = usage.allocated_bytes.saturating_add(block.size);
        usage.live_blocks = usage.live_blocks.wrapping_add(1);
        usage.live_bytes = usage.live_bytes.wrapping_add(block.size);
        self.live_bytes = self.live_bytes.wrapping_add(block.size);
    }

    /// Adds blocks whose allocation is not among the events: inherited ones, or an inventory's.
    pub fn take_over(&mut self, stack: StackId, blocks: u64, bytes: u64) {
        let usage = self.usage(stack);
        usage.live_blocks = usage.live_blocks.wrapping_add(blocks);
        usage.live_bytes = usage.live_bytes.wrapping_add(bytes);
        self.live_bytes = self.live_bytes.wrapping_add(bytes);
    }

    pub fn forget_live(&mut self) {
        for account in &mut self.accounts {
            let usage = account.settled(self.peak_number);
            (usage.live_blocks, usage.live_bytes) = (0, 0);
        }
        self.live_bytes = 0;
    }

    /// What each stack holds now.
    pub fn live_totals(&self, region: Region) -> Vec<Total> {
        let total = |Account { stack, usage, .. }: &Account| Total {
            region,
            stack: *stack,
            blocks: usage.live_blocks,
            bytes: usage.live_bytes,
        };
        self.accounts.iter().map(total).filter(|total| total.bytes > 0).collect()
    }

    /// Makes this moment the peak, if it is higher.
    #[inline(always)]
    pub fn offer_peak(&mut self, micros: u64) {
        if self.live_bytes > self.peak_bytes {
            (self.peak_bytes, self.peak_micros) = (self.live_bytes, micros);
            self.peak_number += 1;
        }
    }

    #[inline(always)]
    pub fn end(&mut self, block: &Block, is_temporary: bool) {
        let usage = self.usage(block.stack);
        usage.temporary += u64::from(is_temporary);
        usage.live_blocks = usage.live_blocks.wrapping_sub(1);
        usage.live_bytes = usage.live_bytes.wrapping_sub(block.size);
        self.live_bytes = self.live_bytes.wrapping_sub(block.size);
    }

    /// Each stack's usage, by id.
    pub fn close(self) -> Vec<(StackId, Usage)> {
        let settle = |mut account: Account| (account.stack, *account.settled(self.peak_number));
        let mut stacks: Vec<_> = self.accounts.into_iter().map(settle).collect();
        stacks.retain(|(_, usage)| *usage != Usage::default());
        stacks.shrink_to_fit();
        stacks.sort_unstable_by_key(|(stack, _)| *stack);
        stacks
    }
}
