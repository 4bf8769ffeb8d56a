//! The host's side of a launch, for a twin that runs on the test's machine.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cutrace_kernels::{Block, Launch, Mailbox, Options, Stray, Table, Twin};

use crate::machine::Machine;
use crate::{module, twin_of};

/// Live blocks of 4000 bytes, with margins of 512.
pub const A: u64 = 0x5000_0001_0000;
pub const B: u64 = 0x5000_0002_0000;
pub const FREED: u64 = 0x5000_0003_0000;
/// A live block of 5 bytes.
pub const ODD: u64 = 0x5000_0004_0000;
/// When `FREED` was freed.
pub const CLOCK: u64 = 50;
pub const TABLE: u64 = 0x6000_0000_0000;
const MAILBOX: u64 = 0x6100_0000_0000;

pub struct Device {
    pub twin: Twin,
    pub machine: Machine,
    pub launch: Launch,
    pub pieces: Vec<Range<u64>>,
    table: Table,
    mailbox: Vec<AtomicU64>,
}

impl Device {
    pub fn new(before: &str, body: &str, clamp: bool) -> Self {
        let mut twin = twin_of(&module(before, body), "k", Options { clamp, registers: None }).unwrap();
        let machine = Machine::load(&twin.take_text());
        let mailbox = (0..size_of::<Mailbox>() / 8).map(|_| AtomicU64::new(0)).collect();
        let launch = Launch { table: TABLE, clock: CLOCK, tag: 7 };
        Self { twin, machine, launch, pieces: Vec::new(), table: Table::new(0, [], 0), mailbox }.with_room(4096)
    }

    pub fn with_room(mut self, bytes: usize) -> Self {
        let block = |start| Block { start, size: 4000, front: 512, tail: 512, allocated: 1, freed: None };
        let freed = Block { freed: Some(CLOCK), ..block(FREED) };
        self.table = Table::new(MAILBOX, [freed, block(B), Block { size: 5, ..block(ODD) }, block(A)], bytes);
        self.table.words().iter().zip(0..).for_each(|(word, at)| self.machine.write(TABLE + 8 * at, 8, *word));
        self
    }

    pub fn start(&mut self, arguments: [u64; 3]) {
        let extra =
            self.twin.extra_argument(self.launch, &self.table, &self.pieces, |parameter, _| Some(arguments[parameter]));
        self.machine.launch(&[&arguments[..1], &arguments[1..2], &arguments[2..], &extra]);
    }

    pub fn mailbox(&self) -> &Mailbox {
        // SAFETY: a mailbox is a `repr(C)` structure of atomic words, and the vector has as many.
        unsafe { &*self.mailbox.as_ptr().cast() }
    }

    pub fn drain(&mut self) -> Vec<Stray> {
        let records = self.machine.read(MAILBOX, 8) as usize;
        let used = || self.mailbox.iter().take(32 + 16 * records).zip((MAILBOX..).step_by(8));
        used().for_each(|(word, address)| word.store(self.machine.read(address, 8), Relaxed));
        let mut strays = Vec::new();
        self.mailbox().drain(|stray| strays.push(stray));
        let words: Vec<_> = used().map(|(word, address)| (address, word.load(Relaxed))).collect();
        words.into_iter().for_each(|(address, word)| self.machine.write(address, 8, word));
        strays
    }

    pub fn run(&mut self, arguments: [u64; 3]) -> Vec<Stray> {
        self.start(arguments);
        self.drain()
    }
}
