//! Judges accesses and frees, and records what is wrong with them.

pub mod access;
mod alarm;
pub mod allocators;
pub mod buffer;
pub mod device;
pub mod ending;
pub mod findings;
pub mod frees;
pub mod guard_sites;
mod keys;
mod message;
pub mod queued;
mod repeats;
mod stack;
pub mod stores;
pub mod takeover;
pub mod trap;
pub mod trial;
