//! The integration tests: real programs under the real library, through the real command.
//!
//! Each file in `cases/` is a test by itself. Any other test is a function in one of the modules
//! below, named in that module's `tests!` list.

/// Defines a module's `trials()` from its test functions. `name if condition` is skipped where the condition, a
/// `bool` or one of `support::needs`, does not hold.
macro_rules! tests {
    (@trial $name:expr, $test:ident) => { $crate::support::trial($name, $test) };
    (@trial $name:expr, $test:ident, $condition:expr) => {{
        use $crate::support::needs::{Condition, trial_if};
        trial_if($name, || Condition::into_need($condition, stringify!($condition)), $test)
    }};
    ($($test:ident $(if $condition:expr)?),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().split_once("::").map_or("", |(_, module)| module);
            vec![$(tests!(@trial format!("{module}::{}", stringify!($test)), $test $(, $condition)?)),*]
        }
    };
}

mod allocators;
mod analysis;
mod bad_jumps;
mod case_files;
mod children;
mod command_line;
mod compatibility;
mod cuda;
mod cuda_advice;
mod debugger;
mod delivery;
mod durability;
mod endings;
mod every_call;
mod forked_execs;
mod growth;
mod html_page;
mod hunt;
mod launching;
mod layers;
mod library_file;
mod limits;
mod live_checks;
mod locals;
mod own_crashes;
mod places;
mod pytest_plugin;
mod python;
mod real_software;
mod recipes;
mod recording;
mod released_api;
mod sampling;
mod sandboxes;
mod sarif;
mod support;
mod suppressions;
mod symbol_files;
mod tensors;
mod two_threads;
mod wrapped;
mod wrappers;

fn main() -> std::process::ExitCode {
    let mut trials = case_files::trials();
    trials.extend(allocators::trials());
    trials.extend(analysis::trials());
    trials.extend(bad_jumps::trials());
    trials.extend(children::trials());
    trials.extend(command_line::trials());
    trials.extend(compatibility::trials());
    trials.extend(cuda::trials());
    trials.extend(cuda_advice::trials());
    trials.extend(debugger::trials());
    trials.extend(delivery::trials());
    trials.extend(durability::trials());
    trials.extend(growth::trials());
    trials.extend(html_page::trials());
    trials.extend(hunt::trials());
    trials.extend(launching::trials());
    trials.extend(live_checks::trials());
    trials.extend(locals::trials());
    trials.extend(endings::trials());
    trials.extend(every_call::trials());
    trials.extend(forked_execs::trials());
    trials.extend(layers::trials());
    trials.extend(library_file::trials());
    trials.extend(limits::trials());
    trials.extend(own_crashes::trials());
    trials.extend(places::trials());
    trials.extend(pytest_plugin::trials());
    trials.extend(python::trials());
    trials.extend(real_software::trials());
    trials.extend(recipes::trials());
    trials.extend(recording::trials());
    trials.extend(released_api::trials());
    trials.extend(support::places::trials());
    trials.extend(sampling::trials());
    trials.extend(sandboxes::trials());
    trials.extend(sarif::trials());
    trials.extend(suppressions::trials());
    trials.extend(symbol_files::trials());
    trials.extend(tensors::trials());
    trials.extend(two_threads::trials());
    trials.extend(wrapped::trials());
    trials.extend(wrappers::trials());
    run(trials)
}

/// Runs the tests that the command line picks. A filter may hold alternatives, as in `calls/|stores/`.
fn run(mut trials: Vec<libtest_mimic::Trial>) -> std::process::ExitCode {
    let mut arguments = libtest_mimic::Arguments::from_args();
    if let Some(filters) = arguments.filter.take_if(|filter| filter.contains('|')) {
        let with_filter = |filter: &str| libtest_mimic::Arguments { filter: Some(filter.into()), ..arguments.clone() };
        let alternatives: Vec<_> = filters.split('|').map(with_filter).collect();
        trials.retain(|trial| alternatives.iter().any(|alternative| !alternative.is_filtered_out(trial)));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}
