//! A thread's memory of the stacks that it has had, so that most calls need no walk.
//!
//! An entry lists where each of a stack's return addresses lay. Reading those words takes independent
//! loads, where a walk takes a chain of lookups. There are two ways to an entry:
//!
//! - A *guess* goes by the call site, the stack pointer and the stack before, and is nearly always right.
//!   It is confirmed by a digest of the words, which takes two instructions a frame and little cache.
//! - A *search* starts at the call site and the stack pointer, and compares the words one by one. At the
//!   first that differs, the word found leads to the next entry to try.

use std::ops::Range;

use cutrace_format::StackId;

use super::intern;
use crate::arch::wide::Wide;
use crate::arch::{CACHE_LINE, Registers, WORD, vector};
use crate::sys::pairs::Pairs;
use crate::sys::table::{SPREAD, Table, mix};

/// The memory starts afresh when it has this many groups, 1.5 MiB. While it is filled mostly with stacks
/// that it has had before, it grows instead, up to 48 MiB.
const FIRST_GROUPS: usize = 1 << 15;
const MOST_GROUPS: usize = 1 << 20;
const FIRST_PAIRS: usize = 1 << 6;
/// So few stay in the cache by themselves.
const CACHED_PAIRS: usize = 1 << 11;
const MOST_PAIRS: usize = 1 << 16;
const GROUP: usize = 7;
const COUNT_BITS: u32 = 8;

/// Where some return addresses lie, in words.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Group {
    /// From the stack pointer.
    first: u32,
    /// From the first. A short group is filled up with zeros.
    others: [u16; GROUP - 1],
}

impl Group {
    fn places(&self) -> [usize; GROUP] {
        let other = |index: usize| index.checked_sub(1).map_or(0, |index| usize::from(self.others[index]));
        std::array::from_fn(|index| self.first as usize + other(index))
    }
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The index of its first group, above [`COUNT_BITS`] that count its groups.
    groups: u32,
    stack: StackId,
}

impl Entry {
    #[inline(always)]
    fn groups(self) -> Range<usize> {
        let first = (self.groups >> COUNT_BITS) as usize;
        first..first + usize::from(self.groups as u8)
    }
}

#[derive(Clone, Copy, Default)]
struct Guess {
    site: u64,
    digest: u64,
    entry: Entry,
    /// What the capture after this one read, to be fetched ahead: a large program's entries leave the cache.
    next_pair: u32,
    next_group: u32,
}

/// Where a search ended.
pub struct Gap(u64);

pub struct RecentStacks {
    guesses: Pairs<Guess>,
    groups: Vec<Group>,
    last_stack: StackId,
    /// Twice its pair's index, and one more for the older.
    last_guess: u32,
    /// The low halves of each group's return addresses.
    values: Vec<[u32; GROUP]>,
    entries: Table<Entry>,
    displaced_guesses: usize,
    group_limit: usize,
    /// The highest stack id from before the memory last started afresh, and how many entries are for those.
    last_forgotten: StackId,
    relearned: usize,
}

/// Different pairs collide about once in 2^64.
#[inline(always)]
fn site_of(from: Registers) -> u64 {
    (from.pc as u64).wrapping_mul(SPREAD) ^ from.sp as u64
}

/// # Safety
/// The groups were made at this stack pointer, of the calling thread's stack.
#[inline(always)]
unsafe fn digest(wide: Wide, sp: usize, groups: &[Group]) -> u64 {
    // Two sums, because each step waits for the one before.
    let mut sums = [0; 2];
    for group in groups {
        // SAFETY: the words lie between the stack pointer and the stack's top.
        unsafe {
            sums[0] = wide.digest(sums[0], sp, group.first as usize);
            for (index, other) in group.others.iter().enumerate() {
                let sum = &mut sums[(index + 1) % 2];
                *sum = wide.digest(*sum, sp + WORD * group.first as usize, usize::from(*other));
            }
        }
    }
    sums[0] << 32 | sums[1]
}

/// # Safety
/// As for [`digest`].
unsafe fn low_half_at(sp: usize, place: usize) -> u32 {
    // SAFETY: the word lies between the stack pointer and the stack's top.
    unsafe { ((sp + WORD * place) as *const usize).read_volatile() as u32 }
}

impl RecentStacks {
    pub const fn new() -> Self {
        Self {
            guesses: Pairs::new(),
            groups: Vec::new(),
            last_stack: 0,
            last_guess: 0,
            values: Vec::new(),
            entries: Table::new(),
            displaced_guesses: 0,
            group_limit: FIRST_GROUPS,
            last_forgotten: 0,
            relearned: 0,
        }
    }

    pub fn forget(&mut self) {
        self.guesses.fill(Default::default());
        self.groups.clear();
        self.values.clear();
        self.entries.clear();
        (self.last_forgotten, self.relearned) = (intern::last_id(), 0);
    }

    #[inline(always)]
    fn pair_index(&self, site: u64) -> usize {
        self.guesses.index_of(site ^ u64::from(self.last_stack))
    }

    /// `from` is a frame that is live on this thread, here and below.
    #[inline(always)]
    pub fn guess(&mut self, wide: Wide, from: Registers) -> Option<StackId> {
        self.confirm(wide, from, false)
    }

    #[inline(always)]
    fn confirm(&mut self, wide: Wide, from: Registers, skips_newer: bool) -> Option<StackId> {
        let site = site_of(from);
        let index = self.pair_index(site);
        let [newer, older] = self.guesses.get(index)?;
        let (guess, way) = match (newer.site == site && !skips_newer, older.site == site) {
            (true, _) => (newer, 0),
            (_, true) => (older, 1),
            _ => return None,
        };
        if self.guesses.len() > CACHED_PAIRS {
            let next_groups = self.groups.as_ptr().wrapping_add(guess.next_group as usize) as usize;
            [
                self.guesses.as_ptr().wrapping_add(guess.next_pair as usize) as usize,
                next_groups,
                next_groups + CACHE_LINE,
            ]
            .into_iter()
            .for_each(vector::prefetch_line);
        }
        // SAFETY: the guess was made at this stack pointer, and goes when its groups do.
        if unsafe { digest(wide, from.sp, self.groups.get_unchecked(guess.entry.groups())) } != guess.digest {
            return None;
        }
        (self.last_stack, self.last_guess) = (guess.entry.stack, 2 * index as u32 + way);
        Some(guess.entry.stack)
    }

    pub fn search(&mut self, from: Registers) -> Result<StackId, Gap> {
        if let Some(stack) = Wide::get().and_then(|wide| self.confirm(wide, from, true)) {
            return Ok(stack);
        }
        self.search_among(from, |_| true)
    }

    /// A search that passes over the entries whose stack is not wanted.
    pub fn search_among(&mut self, from: Registers, is_wanted: impl Fn(StackId) -> bool) -> Result<StackId, Gap> {
        let mut key = site_of(from);
        loop {
            let entry = *self.entries.get(key).ok_or(Gap(key))?;
            let mut groups = self.groups[entry.groups()].iter().zip(&self.values[entry.groups()]);
            let difference = groups.find_map(|(group, values)| {
                group.places().into_iter().zip(values).find_map(|(place, value)| {
                    // SAFETY: the entry was made at this stack pointer.
                    let found = unsafe { low_half_at(from.sp, place) };
                    (found != *value).then_some((place as u64) << 32 | u64::from(found))
                })
            });
            match difference {
                Some(difference) => key = mix(key, difference),
                None if is_wanted(entry.stack) => return Ok(self.expect_again(from, entry)),
                None => key = mix(key, u64::MAX),
            }
        }
    }

    /// Makes the entry, which has just matched, the guess for next time.
    fn expect_again(&mut self, from: Registers, entry: Entry) -> StackId {
        let Some(wide) = Wide::get() else { return entry.stack };
        let count = self.guesses.len();
        if self.displaced_guesses >= count && count < MOST_PAIRS.min(2 * self.entries.len()) {
            (self.guesses, self.displaced_guesses) = (Pairs::with_count(FIRST_PAIRS.max(2 * count)), 0);
        }
        let site = site_of(from);
        let index = self.pair_index(site);
        let last = &mut self.guesses[self.last_guess as usize / 2][self.last_guess as usize % 2];
        (last.next_pair, last.next_group) = (index as u32, entry.groups().start as u32);
        // SAFETY: the entry was made at this stack pointer.
        let digest = unsafe { digest(wide, from.sp, &self.groups[entry.groups()]) };
        let displaced = self.guesses.push(index, Guess { site, digest, entry, ..Guess::default() });
        self.displaced_guesses += usize::from(![0, site].contains(&displaced.site));
        (self.last_stack, self.last_guess) = (entry.stack, 2 * index as u32);
        entry.stack
    }

    /// Notes the id of a stack that is about to be remembered.
    pub fn count_walk(&mut self, stack: StackId) {
        self.relearned += usize::from(stack <= self.last_forgotten);
    }

    /// Adds a stack that has just been walked. `places` are its return addresses' distances from the stack
    /// pointer, in words, and rise. There are fewer than 256.
    ///
    /// # Safety
    /// They lie on the calling thread's stack, and [`forget`](Self::forget) is called when that changes.
    pub unsafe fn remember(&mut self, from: Registers, gap: Gap, mut places: &[u32], stack: StackId) {
        if self.groups.len().max(self.entries.len()) + places.len() >= self.group_limit {
            if self.group_limit == MOST_GROUPS || 2 * self.relearned < self.entries.len() {
                return self.forget();
            }
            self.group_limit *= 2;
        }
        let first_group = self.groups.len();
        while let [first, rest @ ..] = places {
            let (mut group, mut taken) = (Group { first: *first, others: [0; _] }, 0);
            let near = rest.iter().map_while(|place| u16::try_from(place - first).ok());
            for (other, distance) in group.others.iter_mut().zip(near) {
                (*other, taken) = (distance, taken + 1);
            }
            self.groups.push(group);
            // SAFETY: a group's places are among those given, which lie on this thread's stack.
            self.values.push(group.places().map(|place| unsafe { low_half_at(from.sp, place) }));
            places = &rest[taken..];
        }
        let entry = Entry { groups: (first_group << COUNT_BITS | (self.groups.len() - first_group)) as u32, stack };
        self.entries.insert(gap.0, entry);
        self.expect_again(from, entry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Return addresses at both ends of a frame of a megabyte.
    const PLACES: [u32; 10] = [1, 3, 5, 7, 9, 11, 13, 15, 140_000, 140_002];

    fn capture(recent: &mut RecentStacks, words: &[usize], if_new: StackId) -> StackId {
        let from = Registers { pc: 0x1234, sp: words.as_ptr() as usize, fp: 0 };
        let found = Wide::get().and_then(|wide| recent.guess(wide, from)).map_or_else(|| recent.search(from), Ok);
        // SAFETY: the words outlive the memory.
        found.map_err(|gap| unsafe { recent.remember(from, gap, &PLACES, if_new) }).unwrap_or(if_new)
    }

    #[test]
    fn stacks_that_differ_in_any_frames_are_told_apart() {
        crate::arch::wide::detect();
        let (mut words, mut recent) = (vec![0; 140_003], RecentStacks::new());
        for round in 0..3 {
            // Each set of frames makes the same change, as in a recursion.
            for changed in 1..1 << PLACES.len() {
                words[2] += 1;
                for (index, place) in PLACES.into_iter().enumerate() {
                    words[place as usize] = 0x5000 + 5 * (changed >> index & 1);
                }
                let if_new = if round == 0 { changed as StackId } else { 0 };
                assert_eq!([(); 3].map(|()| capture(&mut recent, &words, if_new)), [changed as StackId; 3]);
            }
        }
    }
}
