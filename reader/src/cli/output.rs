//! Where a subcommand writes: a file or stdout, messages on stderr, and progress.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anstream::{AutoStream, ColorChoice};
use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Runs `render` on `file`, or on stdout without one. A closed pipe ends it quietly.
pub fn write(file: Option<&Path>, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let file = file.filter(|path| *path != Path::new("-"));
    let finish = |target: &mut dyn Write| {
        let mut buffered = BufWriter::with_capacity(64 << 10, target);
        render(&mut buffered).and_then(|()| buffered.flush())
    };
    let written = match file {
        Some(path) => std::fs::File::create(path).and_then(|mut file| finish(&mut file)),
        None => finish(&mut io::stdout().lock()),
    };
    match written {
        Err(error) if super::is_closed_pipe(&error) => Ok(()),
        _ => written.with_context(|| format!("cannot write {}", file.unwrap_or("the output".as_ref()).display())),
    }
}

/// Whether text for `file`, or for stdout without one, should have colour. Respects `NO_COLOR`.
pub fn has_colour(file: Option<&Path>) -> bool {
    file.is_none() && AutoStream::choice(&io::stdout()) != ColorChoice::Never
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

/// A bar on stderr if that is a terminal. It clears itself when dropped.
pub fn progress(doing: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%  {eta} left");
    let bar = ProgressBar::new(total).with_message(doing).with_finish(ProgressFinish::AndClear);
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
