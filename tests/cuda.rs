//! The CUDA side's host logic, on the stand-in driver. `scripts/gpu` runs the same cases on a GPU.

use crate::support::{CUTRACE, Scratch, repository};

tests![the_driver_cases_pass_on_the_stand_in];

fn the_driver_cases_pass_on_the_stand_in() {
    let script = repository("scripts/gpu");
    Scratch::new().exec(&[script.to_str().unwrap(), "--cutrace", CUTRACE, "stand-in"]).exits(0);
}
