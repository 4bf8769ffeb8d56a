//! All that is known of the program's CUDA memory, behind one lock. No driver call is made under it.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::kernels::Kernels;
use super::memory::block::Key;
use super::memory::mappings::MappedRange;
use super::memory::table::BlockTable;
use super::pending::registered::Registered;
use super::tensors::table::TensorTable;
use super::types::Handle;
use super::zones::context::ContextState;
use crate::sys::lock::Lock;
use crate::sys::table::Table;

pub struct State {
    pub table: BlockTable,
    pub mappings: BTreeMap<u64, MappedRange>,
    pub tensors: TensorTable,
    pub contexts: Vec<ContextState>,
    /// Contexts in which zones cannot be checked.
    pub unchecked: Vec<Handle>,
    /// A context's handle, once for each `cuCtxAttach` that no `cuCtxDetach` has undone.
    pub attachments: Vec<Handle>,
    pub registered: Registered,
    /// The block that each side of each stack's copy was last in.
    pub last_copied: Table<Key>,
    pub kernels: Kernels,
    pub launches: u64,
    /// Orders allocations, frees, launches and checks.
    clock: u64,
    /// A device fault was reported, and no context has been destroyed since.
    pub faulted: bool,
}

static STATE: Lock<State> = Lock::new(State {
    table: BlockTable::new(),
    mappings: BTreeMap::new(),
    tensors: TensorTable::new(),
    contexts: Vec::new(),
    unchecked: Vec::new(),
    attachments: Vec::new(),
    registered: Registered::new(),
    last_copied: Table::new(),
    kernels: Kernels::new(),
    launches: 0,
    clock: 0,
    faulted: false,
});
static USED: AtomicBool = AtomicBool::new(false);
static ABANDONED: AtomicBool = AtomicBool::new(false);

impl State {
    pub fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn context(&mut self, handle: Handle) -> Option<&mut ContextState> {
        self.parts(handle).map(|(context, _)| context)
    }

    pub fn parts(&mut self, handle: Handle) -> Option<(&mut ContextState, &mut BlockTable)> {
        Some((self.contexts.iter_mut().find(|context| context.handle == handle)?, &mut self.table))
    }
}

/// Gives `None` in a signal handler that interrupted the lock's holder, and in a forked child.
pub fn with<T>(work: impl FnOnce(&mut State) -> Option<T>) -> Option<T> {
    if is_abandoned() {
        return None;
    }
    if !is_used() {
        USED.store(true, SeqCst);
    }
    work(&mut *STATE.lock()?)
}

pub fn change(work: impl FnOnce(&mut State)) {
    with(|state| {
        work(state);
        Some(())
    });
}

pub fn is_used() -> bool {
    USED.load(Relaxed)
}

pub fn is_abandoned() -> bool {
    ABANDONED.load(Relaxed)
}

/// A child cannot use the CUDA state of its parent, whose locks may belong to threads that are gone.
pub fn abandon_if_used() {
    ABANDONED.store(is_used(), Relaxed);
}
