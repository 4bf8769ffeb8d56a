//! The integration tests: real programs under the real library, through the real command.
//!
//! Each file in `cases/` is a test by itself. Any other test is a function in one of the modules
//! below, named in that module's `tests!` list.

/// Defines a module's `trials()` from its test functions. `name if condition` is ignored where the condition is false.
macro_rules! tests {
    ($($test:ident $(if $possible:expr)?),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().split_once("::").map_or("", |(_, module)| module);
            vec![$($crate::support::trial(format!("{module}::{}", stringify!($test)), $test)$(.with_ignored_flag(!$possible))?),*]
        }
    };
}

mod analysis;
mod case_files;
mod command_line;
mod compatibility;
mod cuda;
mod durability;
mod every_call;
mod html_page;
mod launching;
mod library_file;
mod limits;
mod locals;
mod real_software;
mod recording;
mod support;
mod suppressions;
mod symbol_files;

fn main() -> std::process::ExitCode {
    let mut trials = case_files::trials();
    trials.extend(analysis::trials());
    trials.extend(command_line::trials());
    trials.extend(compatibility::trials());
    trials.extend(cuda::trials());
    trials.extend(durability::trials());
    trials.extend(html_page::trials());
    trials.extend(launching::trials());
    trials.extend(locals::trials());
    trials.extend(every_call::trials());
    trials.extend(library_file::trials());
    trials.extend(limits::trials());
    trials.extend(real_software::trials());
    trials.extend(recording::trials());
    trials.extend(suppressions::trials());
    trials.extend(symbol_files::trials());
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}
