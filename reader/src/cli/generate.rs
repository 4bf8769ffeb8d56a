//! `cutrace generate`: manual pages and shell completions, made from the same definitions as `--help`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;

/// Write shell completions or manual pages
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  cutrace generate completions bash > ~/.local/share/bash-completion/completions/cutrace"
)]
pub struct Arguments {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write a manual page for each subcommand into a folder
    Man { folder: PathBuf },
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let mut command = super::Cli::command();
    match arguments.what {
        What::Completions { shell } => {
            // The generator panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "cutrace", &mut script);
            super::output::write(None, |out| out.write_all(&script))?;
        }
        What::Man { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(command, &folder))
            .with_context(|| format!("cannot write to {}", folder.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}
