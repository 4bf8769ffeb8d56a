//! The life of the process and its threads: start-up, fork, exec and exit.

pub mod config;
pub mod context;
pub mod environment;
pub mod exit;
pub mod fork;
pub mod identity;
pub mod locals;
pub mod start;
pub mod thread;
