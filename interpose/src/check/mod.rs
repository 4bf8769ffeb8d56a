//! Judges accesses and frees, and records what is wrong with them.

pub mod access;
mod alarm;
pub mod buffer;
pub mod findings;
pub mod frees;
pub mod guard_sites;
pub mod known;
mod message;
mod stack;
pub mod stores;
