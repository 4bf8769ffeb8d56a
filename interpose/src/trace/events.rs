//! One stream's way into the ring.

use std::hint::assert_unchecked;
use std::sync::atomic::Ordering::Relaxed;

use cutrace_format::StackId;
use cutrace_format::chunk::{CHUNK_BYTES, CHUNK_HEADER_BYTES, CONTENT_BYTES, ChunkHeader, ChunkKind, Commit};
use cutrace_format::codec::{Encoder, MAX_ENTRY_BYTES};
use cutrace_format::event::{Note, Operation, Site, Tick};
use cutrace_format::finding::Position;
use cutrace_format::options::Level;

use super::call::Call;
use super::file::{Claim, TraceFile};
use super::slot::ChunkSlot;
use super::{clock, draft};
use crate::arch::PAGE;
use crate::arch::wide::Wide;
use crate::env::{config, epoch, generation};
use crate::sys::table::SPREAD;
use crate::sys::zeroed::{Zeroable, forever};

/// A head and three fields.
const LONGEST_EVENT: usize = 2 + 3 * 8;
/// A stream's first chunk starts with only its two end pages secured; most streams never need more.
const STARTING_ROOM: usize = PAGE - CHUNK_HEADER_BYTES;
/// The clock is read after at most this many events, and after every one while they are far apart.
const MOST_EVENTS_UNTIMED: u32 = 256;
const TICK_MICROS: u64 = 500;
const BUSY_MICROS: u64 = 100;

// SAFETY: it holds only integers, and all zero is its initial state.
unsafe impl Zeroable for Encoder {}

/// What identifies a site, apart from its stack.
#[derive(Clone, Copy)]
pub struct Action {
    pub call: &'static Call,
    pub operation: Operation,
    pub continues: bool,
}

impl Action {
    #[inline(always)]
    pub const fn new(call: &'static Call, operation: Operation) -> Self {
        Self { call, operation, continues: false }
    }

    #[inline(always)]
    pub fn changes_heap(self) -> bool {
        matches!(self.operation, Operation::Allocate | Operation::Free | Operation::Reallocate)
    }

    #[inline(always)]
    fn level(self) -> Level {
        if self.changes_heap() { Level::Allocations } else { Level::All }
    }

    /// `origin` is a return address or a stack's id.
    #[inline(always)]
    fn key(self, origin: usize) -> u64 {
        self.call.tag ^ ((self.operation as u64) << 1 | u64::from(self.continues)).wrapping_mul(SPREAD) ^ origin as u64
    }
}

pub struct Writer {
    /// Events that surely fit and need no look at the clock. Not zero only while there is a slot.
    countdown: u32,
    level: Level,
    /// The epoch that this stream saw last.
    epoch: u64,
    slot: Option<ChunkSlot>,
    encoder: &'static mut Encoder,
    /// The bytes of the slot's content that are secured.
    room: usize,
    header: ChunkHeader,
    generation: u32,
    written_tick: Tick,
    thread: u32,
    last_look: u64,
    events_per_look: u32,
    /// How full the chunk was when its next lines were last fetched.
    fetched: Commit,
}

/// Keeps both columns' next lines in the cache. The collector's core has them, and a store that waits for
/// one holds up all of the program's own.
fn fetch_ahead(slot: &ChunkSlot, before: Commit, now: Commit) {
    const BODY_AHEAD: usize = 2048;
    const HEADS_AHEAD: usize = 1024;
    let (content, Some(wide)) = (slot.addresses(CHUNK_HEADER_BYTES..CHUNK_BYTES), Wide::get()) else { return };
    let (body, heads) = (now.body_bytes() + BODY_AHEAD, now.head_bytes() + HEADS_AHEAD);
    let is_new = now.entries() == 0;
    let (had_body, had_heads) =
        if is_new { (0, 0) } else { (before.body_bytes() + BODY_AHEAD, before.head_bytes() + HEADS_AHEAD) };
    wide.prefetch_for_writing(content.start + had_body..content.start + body);
    wide.prefetch_for_writing(content.end - heads..content.end - had_heads);
}

impl Writer {
    pub fn new(stream: u32) -> Option<Self> {
        Some(Self {
            countdown: 0,
            level: Level::Findings,
            epoch: u64::MAX,
            slot: None,
            encoder: forever(1)?.first_mut()?,
            room: 0,
            header: ChunkHeader::open(ChunkKind::Events, stream, 0, 0),
            generation: 0,
            written_tick: Tick::default(),
            thread: 0,
            last_look: 0,
            events_per_look: 1,
            fetched: Commit(0),
        })
    }

    /// Catches up with the epoch, and with the trace and the thread, which change only when it does.
    pub fn synchronise(&mut self, thread: u32) {
        if self.generation != generation::of_trace() {
            self.generation = generation::of_trace();
            self.header = ChunkHeader::open(ChunkKind::Events, self.header.stream, 0, 0);
            self.last_look = 0;
            if self.slot.take().is_some() {
                self.encoder.reset();
            }
            self.level = if super::current().is_some() { config::options().record } else { Level::Findings };
        }
        self.thread = thread;
        self.epoch = epoch::current();
        self.countdown = 0;
    }

    #[inline]
    pub fn catch_up(&mut self) {
        if self.epoch != epoch::current() {
            (self.epoch, self.countdown) = (epoch::current(), 0);
        }
    }

    /// Puts the next event after everything that any thread has logged.
    pub fn fence(&mut self) {
        epoch::raise();
        self.catch_up();
    }

    /// Has the next event look at the clock, after a call that may have blocked.
    pub fn expect_delay(&mut self) {
        self.countdown = 0;
    }

    pub fn forget_code(&mut self) {
        if self.slot.is_some() {
            self.encoder.forget_sites();
        }
    }

    pub fn position(&self) -> Position {
        Position { stream: self.header.stream, event: self.header.first_event + self.encoder.commit().events() as u64 }
    }

    /// Logs an event if that takes nothing but the encoding. Returns false, having done nothing, otherwise.
    #[inline(always)]
    pub fn try_log(&mut self, action: Action, origin: usize, values: [usize; 3]) -> bool {
        // A stream that records no allocations has no countdown either.
        if self.countdown == 0 || action.level() == Level::All && self.level != Level::All {
            return self.level < action.level();
        }
        let Some(site) = self.encoder.find(action.key(origin)) else { return false };
        self.countdown -= 1;
        let encoder = &mut *self.encoder;
        let commit = encoder.commit();
        // SAFETY: the countdown was not zero. Only `prepare` raises it, which has a slot, and `limit_countdown` then
        // lowers it to the events that leave room for one more entry.
        let slot = unsafe {
            assert_unchecked(commit.body_bytes() < CONTENT_BYTES - 40);
            assert_unchecked(commit.entries() < CONTENT_BYTES / 2);
            self.slot.as_mut().unwrap_unchecked()
        };
        encoder.event(slot.content(), site, action.operation, [values[0] as u64, values[1] as u64, values[2] as u64]);
        slot.publish(encoder.commit());
        true
    }

    /// Logs an event. `stack` is asked only if the site at `origin` is new to the chunk, and gives a stack that
    /// the trace defines.
    #[inline(never)]
    pub fn log(&mut self, action: Action, origin: usize, values: [usize; 3], stack: &mut dyn FnMut() -> StackId) {
        if self.try_log(action, origin, values) {
            return;
        }
        let is_ready = self.prepare(true);
        let Some(slot) = self.slot.as_mut().filter(|_| is_ready) else { return };
        let site = self.encoder.find(action.key(origin)).unwrap_or_else(|| {
            let site = Site {
                operation: action.operation,
                continues: action.continues,
                call: action.call.id(),
                stack: stack(),
            };
            self.encoder.define(slot.content(), action.key(origin), site)
        });
        self.encoder.event(slot.content(), site, action.operation, values.map(|value| value as u64));
        slot.publish(self.encoder.commit());
        self.limit_countdown();
    }

    /// Logs a note in an epoch of its own, if events of this level are recorded.
    pub fn landmark(&mut self, level: Level, note: &Note) {
        if self.level < level {
            return;
        }
        self.fence();
        if self.prepare(matches!(note, Note::Cuda(_)))
            && let Some(slot) = &mut self.slot
        {
            self.encoder.note(slot.content(), note);
            slot.publish(self.encoder.commit());
            self.limit_countdown();
        }
        self.fence();
    }

    fn limit_countdown(&mut self) {
        let spare = self.room.saturating_sub(self.encoder.commit().used_bytes() + MAX_ENTRY_BYTES);
        self.countdown = self.countdown.min((spare / LONGEST_EVENT) as u32);
    }

    /// Makes room for an entry, and logs a tick if one is due. Returns false if there is no slot.
    fn prepare(&mut self, for_event: bool) -> bool {
        let Some(file) = super::current().filter(|_| self.generation == generation::of_trace()) else { return false };
        if self.slot.is_none() || self.encoder.commit().used_bytes() + MAX_ENTRY_BYTES > self.room {
            self.make_room(file);
            self.countdown = 0;
        }
        let Some(slot) = &mut self.slot else {
            file.control().events_unrecorded.fetch_add(for_event.into(), Relaxed);
            return false;
        };
        if self.countdown == 0 {
            let tick = Tick { epoch: self.epoch, micros: clock::micros().max(self.last_look), thread: self.thread };
            if tick.micros > draft::LONGEST_MICROS {
                file.publish();
            }
            let is_busy = tick.micros - self.last_look < BUSY_MICROS;
            self.events_per_look = if is_busy {
                MOST_EVENTS_UNTIMED.min(2 * self.events_per_look)
            } else {
                (self.events_per_look / 16).max(1)
            };
            (self.countdown, self.last_look) = (self.events_per_look - 1, tick.micros);
            fetch_ahead(slot, std::mem::replace(&mut self.fetched, self.encoder.commit()), self.encoder.commit());
            let before = self.written_tick;
            if self.encoder.commit().entries() == 0
                || (tick.epoch, tick.thread) != (before.epoch, before.thread)
                || tick.micros >= before.micros + TICK_MICROS
            {
                self.encoder.note(slot.content(), &Note::Tick(tick));
                self.written_tick = tick;
            }
        }
        true
    }

    #[cold]
    fn make_room(&mut self, file: &TraceFile) {
        if let Some(slot) = &self.slot
            && self.room < CONTENT_BYTES
            && !file.is_out_of_space()
            && file.secure(slot, PAGE..CHUNK_BYTES)
        {
            self.room = CONTENT_BYTES;
            return;
        }
        let next = self.claim(file);
        let header = ChunkHeader { commit: self.encoder.commit(), ..self.header };
        if let Some(index) = self.slot.as_ref().map(ChunkSlot::index) {
            self.header = ChunkHeader::open(
                ChunkKind::Events,
                header.stream,
                header.sequence.wrapping_add(1),
                self.position().event,
            );
            self.encoder.reset();
            if file.turnover.note_filled(index) {
                // The next hook then takes the general path, and the inventory.
                epoch::raise();
            }
            if next.is_none() {
                file.turnover.note_lost(index);
            }
        }
        let Some((mut slot, room)) = next else {
            // With no other slot to be had, the newest events replace this stream's own.
            return self.slot.iter_mut().for_each(|slot| slot.open(&self.header));
        };
        slot.open(&self.header);
        if let Some(mut full) = self.slot.replace(slot) {
            let (body, heads) = header.columns(full.content());
            let checksum = header.checksum_of(body, heads);
            full.seal(checksum);
            if !file.is_collected() {
                full.evict();
            }
            file.hand_over(full);
        }
        self.room = room;
    }

    /// Returns a slot and its secured room.
    fn claim(&self, file: &TraceFile) -> Option<(ChunkSlot, usize)> {
        let stored = if file.is_collected() { file.claim(Claim::Stored) } else { None };
        let is_hot = stored.is_some() && !file.is_out_of_space();
        let oldest = || file.claim(Claim::Oldest).inspect(|slot| file.turnover.note_lost(slot.index()));
        let slot = stored.or_else(|| file.claim(Claim::NewEvents)).or_else(oldest)?;
        let is_whole = is_hot || self.slot.is_some() && file.secure(&slot, 0..CHUNK_BYTES);
        Some((slot, if is_whole { CONTENT_BYTES } else { STARTING_ROOM }))
    }
}
