//! The bounded pool of sampled guarded blocks: which it has room for, and how long freed ones stay shut.
//!
//! Many blocks live as long as their program, and would fill any pool. So the fuller it is, the fewer live
//! blocks one site may have in it, and a site that comes late still finds a place. Its last places are reserves for
//! new callers, of which no library gets many: a driver or a framework alone has more callers than there are places.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use super::central::{CENTRAL, Central};
use super::classes::GRANULE;
use super::damage::{self, Damage};
use super::guard::{self, Edge};
pub use super::guarding::{Share, Ticket};
use super::pages::{Backing, SEGMENT};
use super::span::{self, Kind, Slot, Span};
use super::{Request, fork};
use crate::env::{caveats, epoch};
use crate::sys::{self, memory};

/// A larger block would be copied by `realloc`, where its pages could have been moved.
const LARGEST_BLOCK: usize = 16 << 20;
/// The pool's addresses, a granule for each small block. Live blocks have three eighths, which with their pages and
/// descriptors is 7 MiB of memory.
const MOST_ADDRESSES: usize = if usize::BITS > 32 { 256 << 20 } else { 32 << 20 };
/// Without guard regions each live block is two mappings, which count against a limit and make `fork` slow.
const MOST_ADDRESSES_BY_PROTECTION: usize = MOST_ADDRESSES / 2;
const SHARE_OF_A_LIMIT: usize = 32;
/// In 32nds of the addresses: for each [`Share`]'s live blocks, and for each queue of freed ones.
const LIVE_PARTS: [usize; 2] = [9, 3];
const HELD_PARTS: [usize; 3] = [7, 7, 6];
/// The live blocks that a site may have, by the quarter of the share that is being filled.
const LIVE_FOR_EACH_SITE: [u8; 4] = [32, 4, 1, 1];
/// The places in the reserves that a library may have, by the reserve that is being filled.
const RESERVED_FOR_EACH_LIBRARY: [u8; 2] = [32, 8];
const SITES: usize = 1 << 14;
const HAS_HAD_ONE: u8 = 0x80;

const TIGHT_LIMIT: &str = "A limit on memory left no room for sampled guard pages, so plain loads went unchecked.";
const LOCKED: &str = "Memory was locked, so guard pages were no longer sampled, and plain loads went unchecked.";
const REFUSED: &str =
    "The kernel or a seccomp filter refused sampled guard pages, so plain loads went unchecked from then on.";

static IS_OPEN: AtomicBool = AtomicBool::new(false);
static LACKS_REGIONS: AtomicBool = AtomicBool::new(false);
static ADDRESSES: AtomicUsize = AtomicUsize::new(MOST_ADDRESSES);
static LIVE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];
/// Each site's live blocks, and [`HAS_HAD_ONE`].
static BY_SITE: [AtomicU8; SITES] = [const { AtomicU8::new(0) }; _];
/// By [`Ticket::library`].
static RESERVED: [AtomicU8; 256] = [const { AtomicU8::new(0) }; _];

/// Freed blocks, oldest first, with the epoch of their free.
pub struct Queue {
    spans: VecDeque<(&'static Span, u64)>,
    addresses: usize,
}

impl Queue {
    /// One for each [`Share`], so that busy stacks do not push out rare ones' blocks, and one for large blocks.
    pub const ALL_EMPTY: [Self; 3] = [const { Self { spans: VecDeque::new(), addresses: 0 } }; _];
}

impl Ticket {
    fn of_site(self) -> &'static AtomicU8 {
        &BY_SITE[usize::from(self.site) % SITES]
    }

    fn of_library(self) -> &'static AtomicU8 {
        &RESERVED[usize::from(self.library)]
    }

    fn share_index(self) -> usize {
        self.share as usize - 1
    }

    pub fn is_of_new_site(self) -> bool {
        self.of_site().load(Relaxed) & HAS_HAD_ONE == 0
    }
}

fn addresses_for(parts: usize) -> usize {
    ADDRESSES.load(Relaxed) / 32 * parts
}

pub fn start() {
    IS_OPEN.store(true, Relaxed);
}

pub fn is_open() -> bool {
    IS_OPEN.load(Relaxed)
}

/// Takes no more blocks.
fn stop(reason: &str) {
    if IS_OPEN.swap(false, Relaxed) {
        caveats::note_lasting(reason);
    }
}

/// Also opens the guards that there are, because a fault could no longer be survived.
pub fn withdraw(reason: &str) {
    if !is_open() {
        return;
    }
    stop(reason);
    let Some(_central) = CENTRAL.lock() else { return };
    for slot in span::all().filter(|span| span.kind == Kind::Guarded).filter_map(|span| span.slot(0)) {
        slot.keep_pages();
        guard::open(slot, slot.span.memory.get());
    }
}

/// Gives the ticket that the block can have a place with. The last two eighths of the first blocks' share are reserves,
/// of which this block may use `reserves`. An empty block would point into its guard, where some allocators look for
/// their own headers.
pub fn admit(request: &Request, mut ticket: Ticket, reserves: usize) -> Option<Ticket> {
    let most = addresses_for(LIVE_PARTS[ticket.share_index()]) / GRANULE;
    let eighth = 8 * LIVE[ticket.share_index()].load(Relaxed) / most.max(1);
    match eighth.checked_sub(6).filter(|_| ticket.share == Share::First) {
        None => ticket.library = 0,
        Some(reserve) if reserve >= reserves => return None,
        Some(reserve) if ticket.of_library().load(Relaxed) >= RESERVED_FOR_EACH_LIBRARY[reserve] => return None,
        Some(_) => {}
    }
    let of_site = ticket.of_site().load(Relaxed) & !HAS_HAD_ONE;
    let fits = (1..=LARGEST_BLOCK).contains(&request.size)
        && request.alignment <= GRANULE
        && LIVE_FOR_EACH_SITE.get(eighth / 2).is_some_and(|allowed| of_site < *allowed || reserves > 0);
    fits.then_some(ticket)
}

/// Looks at what the program may have changed since the pool last grew. Returns false if the pool has stopped.
fn may_grow(backing: Backing) -> bool {
    let most = if backing == Backing::Sparse { MOST_ADDRESSES } else { MOST_ADDRESSES_BY_PROTECTION };
    let limits = [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().filter_map(sys::limit);
    let addresses = limits.map(|limit| limit / SHARE_OF_A_LIMIT).fold(most, usize::min);
    ADDRESSES.store(addresses, Relaxed);
    if addresses < SEGMENT {
        stop(TIGHT_LIMIT);
    } else if memory::locks_new_mappings() {
        stop(LOCKED);
    }
    is_open()
}

fn allocate_from(backing: Backing, request: &Request, ticket: Ticket) -> Option<Slot> {
    let granules = request.size / GRANULE + 2;
    if !CENTRAL.lock()?.has_room(backing, granules) && !may_grow(backing) {
        return None;
    }
    guard::place(request, Edge::End, backing, Some(ticket))
}

/// `None` leaves the block to be allocated without a guard.
pub fn allocate(request: &Request, ticket: Ticket) -> Option<Slot> {
    if CENTRAL.is_held_by_this_thread() {
        return None;
    }
    let mut slot = None;
    if !LACKS_REGIONS.load(Relaxed) {
        slot = allocate_from(Backing::Sparse, request, ticket);
        LACKS_REGIONS.fetch_or(slot.is_none(), Relaxed);
    }
    if slot.is_none() && is_open() {
        slot = allocate_from(Backing::Guarded, request, ticket);
    }
    if slot.is_none() {
        stop(REFUSED);
        return None;
    }
    LIVE[ticket.share_index()].fetch_add(1, Relaxed);
    let _ = ticket.of_site().fetch_update(Relaxed, Relaxed, |count| (count | HAS_HAD_ONE).checked_add(1));
    ticket.of_library().fetch_add((ticket.library != 0).into(), Relaxed);
    slot
}

/// Lets a stale pointer read zeros from pool memory that holds no block any more, as it could without the pool.
pub fn open_vacant(address: usize) -> bool {
    let is_in_pool = LACKS_REGIONS.load(Relaxed) && CENTRAL.lock().is_some_and(|central| central.is_shut(address));
    is_in_pool && guard::let_vacant_be_read(address)
}

impl Central {
    /// Takes a freed block, which has been shut.
    pub(super) fn hold_sampled(&mut self, span: &'static Span, ticket: Ticket, damages: &mut Vec<Damage>) {
        LIVE[ticket.share_index()].fetch_sub(1, Relaxed);
        let _ = ticket.of_site().fetch_update(Relaxed, Relaxed, |count| (count > HAS_HAD_ONE).then(|| count - 1));
        ticket.of_library().fetch_sub((ticket.library != 0).into(), Relaxed);
        let length = span.memory.get().len();
        let index = if length > GRANULE { 2 } else { ticket.share_index() };
        self.sampled[index].spans.push_back((span, epoch::current()));
        self.sampled[index].addresses += length;
        self.shorten(index, addresses_for(HELD_PARTS[index]), damages);
    }

    pub(super) fn give_up_sampled(&mut self, damages: &mut Vec<Damage>) {
        (0..HELD_PARTS.len()).for_each(|index| self.shorten(index, 0, damages));
    }

    fn shorten(&mut self, index: usize, addresses: usize, damages: &mut Vec<Damage>) {
        while self.sampled[index].addresses > addresses
            && let Some((span, freed_in)) = self.sampled[index].spans.pop_front()
            && let Some(slot) = span.slot(0)
        {
            self.sampled[index].addresses -= span.memory.get().len();
            if !fork::may_have_holes(span) {
                damages.extend(damage::diagnose(slot));
            }
            epoch::pass(freed_in);
            if guard::prepare_for_reuse(slot) {
                self.release(span);
            } else {
                span.retire();
                self.put_idle(span);
            }
        }
    }
}
