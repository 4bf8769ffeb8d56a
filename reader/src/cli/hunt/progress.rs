//! Says which run is under way: on one line of a terminal, and elsewhere on a line each.

#![forbid(unsafe_code)]

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::output;

pub struct Progress {
    line: ProgressBar,
    most_runs: u32,
    run: u32,
}

impl Progress {
    pub fn new(most_runs: u32) -> Self {
        let style = ProgressStyle::with_template("cutrace: {elapsed} {wide_msg}");
        let line = ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        Self { line: line.with_finish(ProgressFinish::AndClear), most_runs, run: 0 }
    }

    /// The first run has the terminal to itself.
    fn is_drawn(&self) -> bool {
        self.run > 1 && !self.line.is_hidden()
    }

    pub fn start_run(&mut self, run: u32, doing: &str) {
        self.run = run;
        let label = format!("run {run} of at most {}", self.most_runs);
        if self.is_drawn() {
            self.line.set_message(format!("{label}: {doing}"));
        } else {
            output::say(&label, doing);
        }
    }

    pub fn tick(&self) {
        if self.is_drawn() {
            self.line.tick();
        }
    }

    pub fn finish(&self) {
        self.line.finish_and_clear();
    }
}
