//! Where a subcommand writes: a file or stdout, messages on stderr, and progress.

use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, ensure};
use cutrace_format::header::MAGIC;
use cutrace_reader::symbols::Symbolizer;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The flags of a subcommand that writes text, or another format on request.
#[derive(clap::Args)]
pub struct Output<Format: clap::ValueEnum + Send + Sync + 'static> {
    /// What to write
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    pub format: Format,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl<Format: clap::ValueEnum + Send + Sync> Output<Format> {
    pub fn write(&self, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
        write(self.output.as_deref(), render)
    }

    pub fn is_stdout(&self) -> bool {
        self.output.as_deref().is_none_or(names_stdout)
    }

    /// Respects `NO_COLOR`.
    pub fn has_colour(&self) -> bool {
        self.is_stdout() && AutoStream::choice(&io::stdout()) != ColorChoice::Never
    }
}

pub fn names_stdout(file: &Path) -> bool {
    file == Path::new("-")
}

/// With `-o traces/*` the first trace would be taken for the output's name.
fn is_trace(file: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    file.is_file()
        && std::fs::File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == MAGIC
}

/// Runs `render` on `file`, or on stdout without one. A closed pipe ends it quietly.
pub fn write(file: Option<&Path>, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let file = file.filter(|file| !names_stdout(file));
    if let Some(file) = file {
        ensure!(!is_trace(file), "{} is a trace, which would be lost; give -o another name", file.display());
    }
    let finish = |target: &mut dyn Write| {
        let mut buffered = BufWriter::with_capacity(64 << 10, target);
        render(&mut buffered).and_then(|()| buffered.flush())
    };
    let written = match file {
        Some(path) => std::fs::File::create(path).and_then(|mut file| finish(&mut file)),
        None => finish(&mut io::stdout().lock()),
    };
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => written.with_context(|| format!("cannot write {}", file.unwrap_or("the output".as_ref()).display())),
    }
}

/// Prints `cutrace: LABEL: MESSAGE` on stderr, which may be closed.
pub fn say(label: &str, message: &str) {
    let bold = anstyle::Style::new().bold();
    let line = format!("cutrace: {bold}{label}:{bold:#} {message}\n");
    anstream::stderr().write_all(line.as_bytes()).ok();
}

/// Prints a warning, with its control characters escaped.
pub fn warn(message: impl std::fmt::Display) {
    say("warning", &cutrace_reader::text::printable(&message.to_string()));
}

/// Says why frames that were shown have no symbols.
pub fn warn_of_missing(symbolizer: &Symbolizer) {
    symbolizer.notes().iter().for_each(warn);
}

/// A bar on stderr if that is a terminal. It clears itself when dropped.
pub fn progress(doing: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%  {eta} left");
    let bar = ProgressBar::new(total).with_message(doing).with_finish(ProgressFinish::AndClear);
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
