//! `cutrace pack`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use cutrace_reader::pack::{Packed, pack};
use cutrace_reader::text::{counted, size};

use super::{input, output};

const EXAMPLES: &str = "\
Examples:
  cutrace pack cutrace.app.41                 Compress what a bare preload left
  cutrace pack --with-symbols cutrace.app.41  Make it readable without the binaries";

/// Compress traces in place, and optionally store their symbols in them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Store functions, lines and the source around each finding, so that the traces stand alone
    #[arg(long)]
    with_symbols: bool,
    /// A .cutrace file, or a folder of them
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    #[command(flatten)]
    symbols: input::SymbolArguments,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let traces = input::open(&arguments.traces)?;
    let symbolizer = arguments.symbols.symbolizer(&traces)?;
    let progress = output::progress("packing", traces.iter().map(|trace| trace.events() + 1).sum());
    let (mut packed, mut total_before, mut total_after) = (0, 0, 0);
    for trace in &traces {
        let path = trace.path().display();
        let leave = |reason| progress.suspend(|| output::warn(format!("{path} is left as it is: {reason}")));
        match pack(trace, arguments.with_symbols.then_some(&symbolizer))
            .with_context(|| format!("cannot pack {path}"))?
        {
            Packed::Replaced { before, after } => {
                (packed, total_before, total_after) = (packed + 1, total_before + before, total_after + after);
            }
            Packed::Live => leave("its process is still running, or ran where its end cannot be seen from here"),
            Packed::Damaged => leave("it is damaged, and `cutrace report` says how"),
            _ => {}
        }
        progress.inc(trace.events() + 1);
    }
    drop(progress);
    output::warn_of_missing(&symbolizer);
    let all = counted(traces.len() as u64, "trace");
    output::write(None, |out| match packed {
        0 => writeln!(out, "nothing to pack in {all}"),
        _ => writeln!(out, "packed {packed} of {all}, from {} to {}", size(total_before), size(total_after)),
    })?;
    Ok(ExitCode::SUCCESS)
}
