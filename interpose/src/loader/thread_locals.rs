//! The `__thread` variables of the modules of start-up, which lie at the same distance below every thread's
//! pointer. Those of a module that is loaded later are in a heap block.

#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::OnceLock;

use super::globals::{self, Found, Storage};
use super::modules::{self, Module};
use crate::arch;

/// Each module's variables, as offsets that wrap around from the thread pointer.
static BLOCKS: OnceLock<Vec<(&'static Module, Range<usize>)>> = OnceLock::new();

#[derive(Clone)]
pub struct ThreadLocal {
    module: &'static Module,
    /// From the start of the module's block.
    offset: usize,
    pub range: Range<usize>,
}

impl ThreadLocal {
    pub fn name(&self) -> Option<Vec<u8>> {
        globals::name_of(self.module, Storage::ThreadLocal, self.offset)
    }
}

/// Runs once the calling thread has registered the modules of start-up. `on_block` hears of its blocks.
pub fn start(on_block: fn(Range<usize>)) {
    let pointer = arch::thread_pointer();
    let block = |module: &'static Module| {
        let block = module.image.thread_block().filter(|block| !module.is_ours && block.end <= pointer)?;
        on_block(block.clone());
        Some((module, block.start.wrapping_sub(pointer)..block.end.wrapping_sub(pointer)))
    };
    let _ = BLOCKS.set(modules::all().filter_map(block).collect());
}

/// The calling thread's variable at this address.
pub fn at(address: usize) -> Option<ThreadLocal> {
    let distance = address.wrapping_sub(arch::thread_pointer());
    let (module, offset) = BLOCKS.get()?.iter().find_map(|(module, block)| {
        let offset = distance.wrapping_sub(block.start);
        (offset < block.end.wrapping_sub(block.start)).then_some((*module, offset))
    })?;
    let Found::Variable(variable) = module.globals.get(module).thread_local_at(offset) else { return None };
    let start = address - (offset - variable.start);
    Some(ThreadLocal { module, offset: variable.start, range: start..start + variable.len() })
}
