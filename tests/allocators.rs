//! When a shared allocator stays in charge, the report says so. `cases/allocators` has the times that it does not.

use crate::support::{FINDINGS_STATUS, Scratch};

tests![an_allocator_that_is_kept_is_named, a_preloaded_allocator_is_replaced];

const OVERFLOW: &str = r#"int main(void) { char *word = malloc(5); strcpy(word, "hello"); free(word); }"#;

fn an_allocator_that_is_kept_is_named() {
    let scratch = Scratch::with_app(OVERFLOW, &["-ltcmalloc_minimal"]);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    scratch.run(&["--keep-allocator"], &["./app"]).exits(0).says("heap checks were off");
    let with_sampler = scratch.run(&[], &["env", "TCMALLOC_SAMPLE_PARAMETER=524288", "./app"]);
    with_sampler.exits(0).says("heap checks were off").says("because TCMALLOC_SAMPLE_PARAMETER is set");
}

fn a_preloaded_allocator_is_replaced() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    let mut command = scratch.run_command(&[], &["./app"]);
    crate::support::finish(command.env("LD_PRELOAD", "libjemalloc.so.2")).exits(FINDINGS_STATUS);
}
