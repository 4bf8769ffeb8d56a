//! What a pointer points into, and how much room it has there.

#![forbid(unsafe_code)]

use std::ops::Range;

use cutrace_format::StackId;
use cutrace_format::finding::{Bound, Kind, Object, Region};
use cutrace_format::fit::{self, Bounds};

use super::stack::{self, Owner};
use super::{device, keys};
use crate::arch::PAGE;
use crate::heap::span::{Block, Slot};
use crate::heap::table;
use crate::loader::globals::{self, Found, Storage};
use crate::loader::modules::{self, Module};
use crate::loader::thread_locals::{self, ThreadLocal};
use crate::sys::memory::page_start;
use crate::sys::table::mix;
use crate::thread::context::Context;
use crate::unwind::intern;

#[derive(Clone)]
pub enum Home {
    /// Memory whose bounds nobody knows, such as the program's own mappings.
    Unknown,
    Heap,
    Frame(Owner),
    /// On the thread's stack, in a frame that is uncertain.
    Stack,
    Variable(&'static Module, Range<usize>),
    ThreadLocal(ThreadLocal),
    /// In a module, where the loaded file has no symbol. Says whether a debug file might have one.
    Module(&'static Module, bool),
    Cuda,
}

#[derive(Clone)]
pub struct Buffer {
    pub address: usize,
    /// The bytes that may be touched from `address` on, as far as is known.
    pub room: usize,
    pub home: Home,
    /// The room that a fortified call was compiled with, or `usize::MAX`.
    pub fortified: usize,
    /// The caller's stack from before a call that may overwrite it.
    pub held_stack: Option<StackId>,
}

fn in_module(context: &mut Context, address: usize) -> (Home, usize) {
    // CUDA may put a block into any gap of a claimed granule.
    let may_remember = !table::is_claimed(address);
    let Some(module) = modules::at(address) else {
        if may_remember {
            context.bounds.remember_gap(address, page_start(address)..page_start(address) + PAGE, false);
        }
        return (Home::Unknown, usize::MAX);
    };
    let (variables, bias) = (module.globals.get(module), module.image.bias);
    let loaded = |range: Range<usize>| range.start.saturating_add(bias)..range.end.saturating_add(bias);
    match variables.at(address - bias) {
        Found::Variable(variable) => {
            let variable = loaded(variable);
            context.bounds.remember_variable(address, variable.clone());
            (Home::Variable(module, variable.clone()), variable.end - address)
        }
        Found::Gap(gap) => {
            let gap = loaded(gap);
            context.bounds.remember_gap(
                address,
                gap.start.max(module.range.start)..gap.end.min(module.range.end),
                !variables.complete,
            );
            (Home::Module(module, !variables.complete), usize::MAX)
        }
    }
}

pub fn describe_block(block: Block) -> Object {
    Object {
        region: Region::Heap,
        start: block.start as u64,
        size: block.size as u64,
        bound: Bound::Exact,
        name: None,
        allocated: intern::frames(block.word.allocated_at()),
        freed: intern::frames(block.word.freed_at()),
    }
}

/// The slot that an access to the heap was meant for.
pub fn blamed_slot(address: usize, length: usize) -> Option<Slot> {
    let span = table::heap_span_at(address)?;
    // The next block may be thousands of slots away, and `fit::blame` never prefers it for these addresses.
    if let Some(slot) = span.slot_at(address).filter(|slot| !slot.word().is_unused()) {
        let reach = if slot.word().is_live() { slot.size() } else { 0 };
        if address.wrapping_sub(slot.start()) <= reach {
            return Some(slot);
        }
    }
    let (below, above) = span.neighbours(address);
    let blamed = fit::blame(below.map(Slot::bounds), above.map(Slot::bounds), address as u64, length as u64)?;
    below.into_iter().chain(above).find(|slot| slot.start() as u64 == blamed.start)
}

impl Buffer {
    pub fn locate(context: &mut Context, address: usize) -> Self {
        let (span, caller) = (table::span_at(address), context.caller);
        let (home, room) = if let Some(span) = table::heap_span_at(address) {
            (Home::Heap, span.room(address))
        } else if let Some(variable) = thread_locals::at(address) {
            let room = variable.range.end - address;
            (Home::ThreadLocal(variable), room)
        } else if context.stacks.own().contains(&address) {
            let is_in_use = address >= caller.sp || !context.stacks.own().contains(&caller.sp);
            let owner = is_in_use.then(|| stack::owner_of(&mut context.stacks, caller, address)).flatten();
            owner.map_or((Home::Stack, usize::MAX), |owner| (Home::Frame(owner), owner.limit - address))
        } else if let Some(bounds) = table::is_claimed(address).then(|| device::blocks().bounds_at(address)).flatten() {
            (Home::Cuda, bounds.room(address as u64) as usize)
        } else if span.is_some() {
            in_module(context, address)
        } else {
            (Home::Unknown, usize::MAX)
        };
        Self { address, room, home, fortified: usize::MAX, held_stack: None }
    }

    /// The smaller of the two rooms.
    pub fn usable(&self) -> usize {
        self.room.min(self.fortified)
    }

    /// Differs wherever [`describe`](Self::describe) would give another finding, and costs far less.
    pub fn blame_key(&self, length: usize) -> u64 {
        let verdict = |bounds: Bounds| bounds.judge(self.address as u64, length as u64).map_or(0, |kind| kind as u64);
        let (home, object) = match &self.home {
            Home::Heap => match blamed_slot(self.address, length) {
                Some(slot) => (0, mix(slot.word().allocated_at().into(), verdict(slot.bounds()))),
                None => (0, 0),
            },
            Home::Cuda => match device::blocks().object_at(self.address) {
                Some((object, bounds)) => (1, mix(keys::of_object(&object), verdict(bounds))),
                None => (1, 0),
            },
            Home::Variable(module, variable) => (2, mix(module.record.id.into(), variable.start as u64)),
            Home::ThreadLocal(variable) => (3, variable.range.start as u64),
            Home::Module(..) => (4, 0),
            Home::Frame(_) | Home::Stack | Home::Unknown => (5, 0),
        };
        mix(home << 1 | u64::from(self.fortified < self.room), object)
    }

    /// What is wrong with an access of `length` bytes from the address, and the object that it was meant for.
    pub fn describe(&self, length: usize) -> (Kind, Object) {
        let (address, bounded) = (self.address as u64, |region, bound, size: usize| Object {
            region,
            bound,
            start: self.address as u64,
            size: size as u64,
            ..Object::default()
        });
        let judged = |(object, bounds): (Object, Bounds)| {
            (bounds.judge(address, length as u64).unwrap_or(Kind::Overflow), object)
        };
        let named = |variable: &Range<usize>, name| {
            let object = bounded(Region::Global, Bound::Exact, variable.len());
            (Kind::Overflow, Object { start: variable.start as u64, name, ..object })
        };
        let (kind, object) = match &self.home {
            Home::Heap => {
                let found =
                    blamed_slot(self.address, length).map(|slot| (describe_block(slot.snapshot()), slot.bounds()));
                // The block's memory has gone back to the heap, and with it all that was known about it.
                found.map_or((Kind::UseAfterFree, bounded(Region::Heap, Bound::Unknown, 0)), judged)
            }
            Home::Cuda => device::blocks()
                .object_at(self.address)
                .map_or((Kind::UseAfterFree, bounded(Region::Pinned, Bound::Unknown, 0)), judged),
            Home::Frame(owner) => {
                let bound = Bound::Frame { depth: owner.depth as u32, below_cfa: (owner.cfa - self.address) as u64 };
                (Kind::Overflow, bounded(Region::Stack, bound, self.room))
            }
            Home::Variable(module, variable) => {
                named(variable, globals::name_of(module, Storage::Static, variable.start - module.image.bias))
            }
            Home::ThreadLocal(variable) => named(&variable.range, variable.name()),
            Home::Module(..) => (Kind::Overflow, bounded(Region::Global, Bound::Unknown, 0)),
            // A buffer of known size in unknown memory is nearly always another thread's local.
            Home::Stack | Home::Unknown => (Kind::Overflow, bounded(Region::Stack, Bound::Unknown, 0)),
        };
        let is_tighter = self.fortified < self.room || self.fortified == self.room && object.bound != Bound::Exact;
        if is_tighter {
            (Kind::Overflow, Object { start: address, size: self.fortified as u64, bound: Bound::Fortify, ..object })
        } else {
            (kind, object)
        }
    }
}
