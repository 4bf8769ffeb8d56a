//! The calls that only jemalloc, tcmalloc or mimalloc has, once our heap has taken that library's place.
//!
//! A block that is not ours goes on to the library, and so does a request that our heap cannot meet: it then fails,
//! or runs the new-handler, in the library's own way.

use std::ffi::CStr;

use super::allocation;
use crate::arch::PAGE;
use crate::check::frees::{self, Claim};
use crate::check::takeover;
use crate::env::caveats;
use crate::heap::central::CENTRAL;
use crate::heap::word::Family;
use crate::heap::{MINIMUM_ALIGNMENT, Request, table};
use crate::hooks::boundary::{Argument, Invocation, Next, Pointer};

const MALLOC: Claim = Claim::of(Family::Malloc);
const OWN_HEAP: &str = "blocks in the program's own arenas or heaps stayed with its allocator, and were not checked";

/// The statistics that count the bytes of live blocks.
const BYTE_COUNTS: [&CStr; 5] =
    [c"stats.allocated", c"stats.active", c"stats.resident", c"stats.mapped", c"generic.current_allocated_bytes"];

/// jemalloc's `MALLOCX_*` flags.
#[derive(Clone, Copy)]
struct Flags(u32);

impl Flags {
    fn alignment(self) -> usize {
        1usize.checked_shl(self.0 & 0x3f).unwrap_or(usize::MAX)
    }

    fn zeroes(self) -> bool {
        self.0 & 0x40 != 0
    }

    /// An arena may have memory of a special kind, and may be emptied in one call.
    fn names_arena(self) -> bool {
        self.0 >> 20 != 0
    }
}

/// The size that was asked for, if the block is in our heap.
fn size_of_ours(block: usize) -> Option<usize> {
    table::heap_span_at(block).map(|span| span.room(block))
}

fn try_allocate(call: &Invocation, size: usize, alignment: usize, zeroed: bool) -> Option<Pointer<'_>> {
    if takeover::is_inside(call.caller().pc) || !alignment.max(1).is_power_of_two() {
        return None;
    }
    // To these libraries, new and malloc are one.
    frees::expect_mixed_families();
    let alignment = alignment.max(MINIMUM_ALIGNMENT);
    call.allocate(Request { size, alignment, family: Family::Malloc, stack: 0, zeroed }).non_null()
}

pub fn allocate(call: &Invocation, size: usize, alignment: usize, zeroed: bool) -> Next {
    try_allocate(call, size, alignment, zeroed).map_or(Next::Forward, |block| Next::Return(block.address()))
}

pub fn allocate_array(call: &Invocation, count: usize, size: usize, alignment: usize, zeroed: bool) -> Next {
    allocate(call, count.saturating_mul(size), alignment, zeroed)
}

pub fn whole_pages(call: &Invocation, size: usize) -> Next {
    allocate(call, size.max(1).checked_next_multiple_of(PAGE).unwrap_or(usize::MAX), PAGE, false)
}

pub fn allocate_with_flags(call: &Invocation, size: usize, flags: u32) -> Next {
    let flags = Flags(flags);
    if flags.names_arena() {
        return in_own_heap(call);
    }
    allocate(call, size, flags.alignment(), flags.zeroes())
}

pub fn in_own_heap(call: &Invocation) -> Next {
    if !takeover::is_inside(call.caller().pc) {
        caveats::note_event(OWN_HEAP);
    }
    Next::Forward
}

pub fn duplicate(call: &Invocation, string: Pointer, most: usize) -> Next {
    if string.is_null() {
        return Next::Forward;
    }
    let length = call.length(string, most);
    let Some(block) = try_allocate(call, length + 1, 0, true) else { return Next::Forward };
    block.copy_from(string, length);
    Next::Return(block.address())
}

pub fn release(call: &Invocation, block: usize) -> Next {
    frees::expect_mixed_families();
    // `mi_cfree` may be given any pointer at all.
    if size_of_ours(block).is_some() { allocation::release(call, block, MALLOC) } else { Next::Forward }
}

pub fn resize(call: &Invocation, block: usize, count: usize, size: usize) -> Next {
    frees::expect_mixed_families();
    let size = count.saturating_mul(size);
    if block == 0 { allocate(call, size, 0, false) } else { allocation::resize(call, block, size) }
}

pub fn resize_with_flags(call: &Invocation, block: Pointer, size: usize, flags: u32) -> Next {
    let flags = Flags(flags);
    let Some(old_size) = size_of_ours(block.address()) else { return Next::Forward };
    if flags.alignment() == 1 && !flags.zeroes() {
        return resize(call, block.address(), 1, size);
    }
    let Some(new) = try_allocate(call, size, flags.alignment(), flags.zeroes()) else { return Next::Return(0) };
    new.copy_from(block, old_size.min(size));
    release(call, block.address());
    Next::Return(new.address())
}

/// For the rare forms of realloc, which promise a heap, an offset or an exception: the library makes the new block.
pub fn hand_over(call: &Invocation, block: Argument<Pointer>, count: usize, size: usize) -> Next {
    let Some(old_size) = size_of_ours(block.address()) else { return Next::Forward };
    caveats::note_event(&format!(
        "blocks from {} stayed with the program's allocator, and were not checked",
        call.hook().call.name
    ));
    let new = call.real_with_null(block);
    if !new.is_null() {
        new.copy_from(*block, old_size.min(count.saturating_mul(size)));
        release(call, block.address());
    }
    Next::Return(new.address())
}

/// Our blocks have no room to spare, so they grow only by moving.
pub fn expand(_: &Invocation, block: usize, size: usize) -> Next {
    size_of_ours(block).map_or(Next::Forward, |room| Next::Return(if size <= room { block } else { 0 }))
}

/// What a block of this size may be filled to. A size that no block can have is for the library to refuse.
pub fn good_size(_: &Invocation, size: usize, flags: u32) -> Next {
    if Flags(flags).names_arena() || size > isize::MAX as usize / 2 { Next::Forward } else { Next::Return(size) }
}

/// Both `true` and tcmalloc's `kOwned` are 1.
pub fn owns(_: &Invocation, block: usize) -> Next {
    size_of_ours(block).map_or(Next::Forward, |_| Next::Return(1))
}

fn add_our_bytes(count: Pointer) {
    let ours = CENTRAL.lock().map_or(0, |central| central.used_bytes());
    count.store(count.load::<usize>() + ours);
}

/// `mallctl`, which returns 0 or an error number.
pub fn control(call: &Invocation, name: Pointer, result: Pointer, given: Pointer) -> Next {
    if name.is_null() || result.is_null() {
        return Next::Forward;
    }
    let name = name.as_string();
    let is_about_our_block = || !given.is_null() && size_of_ours(given.load::<usize>()).is_some();
    if name == c"arenas.lookup" && is_about_our_block() {
        result.store(0u32);
        return Next::Return(0);
    }
    if name.to_bytes().starts_with(b"experimental.utilization.") && is_about_our_block() {
        return Next::Return(libc::EINVAL as usize);
    }
    if !BYTE_COUNTS.contains(&name) {
        return Next::Forward;
    }
    let status = call.real();
    if status as i32 == 0 {
        add_our_bytes(result);
    }
    Next::Return(status)
}

/// `GetNumericProperty`, which returns whether there is such a one.
pub fn property(call: &Invocation, name: Pointer, result: Pointer) -> Next {
    if name.is_null() || !(BYTE_COUNTS.contains(&name.as_string()) || name.as_string() == c"generic.heap_size") {
        return Next::Forward;
    }
    let exists = call.real();
    if exists as u8 != 0 {
        add_our_bytes(result);
    }
    Next::Return(exists)
}
