//! A context's recent launches and services.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Arc;

use cutrace_format::StackId;

use crate::arch::vector;
use crate::cuda::kernels::Kernel;
use crate::cuda::memory::block::{Key, Point};
use crate::cuda::types::Handle;

/// Several times what the driver lets a stream queue.
const LENGTH: usize = 8192;

#[derive(Debug, Clone, Copy)]
pub struct Argument {
    pub index: u32,
    pub address: u64,
    pub block: Key,
    pub host_visible: bool,
    pub is_live_segment: bool,
}

#[derive(Clone, Default)]
pub struct IssuedLaunch {
    pub number: u64,
    pub clock: u64,
    pub timeline: usize,
    pub is_on_default_stream: bool,
    /// The ticket of the service just before it.
    pub after: u64,
    /// `None` for a graph.
    pub kernel: Option<Arc<Kernel>>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub stack: StackId,
    /// `None` where they are unknown.
    pub arguments: Option<Vec<Argument>>,
}

impl IssuedLaunch {
    pub fn point(&self) -> Point {
        Point { timeline: Some(self.timeline), clock: self.clock }
    }

    pub fn was_given(&self, block: Key) -> bool {
        self.arguments.iter().flatten().any(|argument| argument.block == block)
    }
}

/// Another context's launch that was given a block of this one, and has not been checked yet.
pub struct Guest {
    pub context: Handle,
    pub launch: IssuedLaunch,
}

/// Which blocks a service checks without being given them one by one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub enum Sweep {
    #[default]
    None,
    Device,
    /// Pinned and managed blocks too.
    All,
}

#[derive(Debug, Default)]
pub struct IssuedService {
    pub ticket: u64,
    pub timeline: usize,
    /// Every timeline's launches before this time had ended.
    pub horizon: u64,
    pub sweep: Sweep,
    /// The generations of the blocks that it visited.
    pub visited: Vec<u64>,
}

#[derive(Default)]
pub struct History {
    launches: VecDeque<IssuedLaunch>,
    services: VecDeque<IssuedService>,
    pub guests: VecDeque<Guest>,
}

/// `owned` is the memory that dropping an item writes to. The oldest have long left the cache.
fn append<T>(list: &mut VecDeque<T>, item: T, owned: fn(&T) -> usize) {
    if list.len() == LENGTH {
        list.pop_front();
        vector::prefetch_line(owned(&list[0]));
        vector::prefetch(std::ptr::from_ref(&list[1]) as usize, size_of::<T>());
    }
    list.push_back(item);
}

impl History {
    pub fn launched(&mut self, launch: IssuedLaunch) {
        append(&mut self.launches, launch, |old| old.arguments.as_ref().map_or(0, |list| list.as_ptr() as usize));
    }

    pub fn served(&mut self, service: IssuedService) {
        append(&mut self.services, service, |old| old.visited.as_ptr() as usize);
    }

    pub fn launches(&self) -> impl DoubleEndedIterator<Item = &IssuedLaunch> {
        self.launches.iter()
    }

    pub fn services(&self) -> impl Iterator<Item = &IssuedService> {
        self.services.iter()
    }
}
