//! The command line: one file for each subcommand, and what they share.

mod analysis;
mod check;
mod diff;
mod export;
mod generate;
mod hunt;
mod input;
mod lib_path;
mod output;
mod pack;
mod replay;
mod report;
mod run;
mod stats;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, Subcommand};
use cutrace_reader::text::printable;

/// The exit status when a process had a finding.
const FINDINGS_STATUS: u8 = 66;
/// The exit status for bad usage and unreadable input.
const ERROR_STATUS: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  cutrace run -- ./app input.dat            Run a program and explain its memory errors
  cutrace hunt -- ./app input.dat           Run it many times, for a stray load or an unset byte
  cutrace run --on-error clamp -- ./app     Cut faulty copies to fit, so that the program lives
  LD_PRELOAD=$(cutrace lib-path) ./app      Record without a launcher
  cutrace report cutrace.app.41             Read a recording, here or on another machine

Exit status: 66 if a process had a finding, 2 for bad usage or unreadable input.";

/// Finds memory errors on the host and the GPU in programs that nobody rebuilt
#[derive(Parser)]
#[command(name = "cutrace", version, after_help = EXAMPLES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Arguments),
    Check(check::Arguments),
    Hunt(hunt::Arguments),
    Report(report::Arguments),
    Replay(replay::Arguments),
    Stats(stats::Arguments),
    Diff(diff::Arguments),
    Export(export::Arguments),
    Pack(pack::Arguments),
    LibPath(lib_path::Arguments),
    Generate(generate::Arguments),
}

fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|mut error| {
        if error.kind() == ErrorKind::InvalidSubcommand && error.get(ContextKind::SuggestedSubcommand).is_none() {
            let tip = "to check a program, use 'cutrace run -- PROGRAM'";
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        error.exit()
    })
}

pub fn main() -> ExitCode {
    let result = match parse().command {
        Command::Run(arguments) => run::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Hunt(arguments) => hunt::run(arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Replay(arguments) => replay::run(arguments),
        Command::Stats(arguments) => stats::run(arguments),
        Command::Diff(arguments) => diff::run(arguments),
        Command::Export(arguments) => export::run(arguments),
        Command::Pack(arguments) => pack::run(arguments),
        Command::LibPath(arguments) => lib_path::run(arguments),
        Command::Generate(arguments) => generate::run(arguments),
    };
    result.unwrap_or_else(|error| {
        output::say("error", &printable(&format!("{error:#}")));
        ExitCode::from(ERROR_STATUS)
    })
}

fn status(has_findings: bool) -> ExitCode {
    ExitCode::from(if has_findings { FINDINGS_STATUS } else { 0 })
}
