//! Stands for the whole module in a 32-bit process, for which NVIDIA has no toolkit any more.

use crate::check::device::DeviceBlocks;

pub fn start() {}

pub fn after_fork_in_child() {}

pub struct Blocks;

impl DeviceBlocks for Blocks {}

pub mod dump {
    pub fn notice_path(_length: usize, _read: impl FnOnce() -> Vec<u8>) {}
}
