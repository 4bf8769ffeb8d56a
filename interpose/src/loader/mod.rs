//! What is loaded: symbols, modules and their variables. Nothing here calls `dlsym`, which allocates,
//! takes the loader's lock and clears `dlerror`.

pub mod dynamic;
pub mod globals;
pub mod image;
pub mod modules;
pub mod redirect;
pub mod symbols;
pub mod thread_locals;
