//! Writes a run in the formats of other tools: Perfetto, pprof and folded stacks.

mod folded;
mod perfetto;
mod pprof;
#[cfg(test)]
mod tests;

pub use folded::write_folded;
pub use perfetto::write_perfetto;
pub use pprof::write_pprof;
