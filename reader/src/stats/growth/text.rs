//! `cutrace stats --from --to` as text.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::{Difference, Growth, MemoryGrowth, StackGrowth};
use crate::names::{brief, own_frames, seconds};
use crate::text::{counted, printable, shell_line, size};

/// How many frames of a stack are shown.
const FRAMES: usize = 6;

fn signed(figure: i64, show: impl Fn(u64) -> String) -> String {
    format!("{}{}", if figure < 0 { '-' } else { '+' }, show(figure.unsigned_abs()))
}

fn figures(difference: &Difference) -> [String; 2] {
    [signed(difference.grown_bytes, size), signed(difference.grown_blocks, |blocks| counted(blocks, "block"))]
}

impl Growth {
    /// Writes the figures for a person to read.
    pub fn write_text(&self, out: &mut dyn Write, colour: bool) -> io::Result<()> {
        let [bold, warning] = [Style::new().bold(), AnsiColor::Yellow.on_default()]
            .map(|style| if colour { style } else { Style::new() });
        for (index, process) in self.processes.iter().enumerate() {
            let gap = if index > 0 { "\n" } else { "" };
            let rank = process.rank.map_or(String::new(), |rank| format!(" (rank {rank})"));
            let command = shell_line(&process.command);
            writeln!(out, "{gap}{bold}process {}{rank}: {}{bold:#}", process.pid, printable(&command))?;
            match process.from_micros.zip(process.to_micros) {
                Some((from, to)) if from == to => writeln!(out, "  nothing happened between those moments")?,
                Some((from, to)) => writeln!(out, "  from {} to {}", seconds(from), seconds(to))?,
                None => {}
            }
            if let Some(reason) = &process.incomplete {
                writeln!(out, "  {warning}note: {reason}{warning:#}")?;
            }
            process.memory.iter().try_for_each(|memory| write_memory(out, memory, bold))?;
        }
        Ok(())
    }
}

fn write_memory(out: &mut dyn Write, memory: &MemoryGrowth, bold: Style) -> io::Result<()> {
    let MemoryGrowth { region, total, stacks } = memory;
    let ([bytes, blocks], live_blocks) = (figures(total), counted(total.live_blocks, "block"));
    writeln!(out, "\n{bold}{region}{bold:#}: {bytes} and {blocks}, to {} in {live_blocks}", size(total.live_bytes))?;
    let (grown, mut shrunk): (Vec<_>, Vec<_>) = stacks.iter().partition(|each| each.difference.grown_bytes > 0);
    shrunk.reverse();
    for (verb, stacks) in [("grew", grown), ("shrank", shrunk)].into_iter().filter(|(_, stacks)| !stacks.is_empty()) {
        writeln!(out, "\n{bold}{region}, what {verb}{bold:#}")?;
        stacks.into_iter().try_for_each(|each| write_stack(out, each))?;
    }
    Ok(())
}

fn write_stack(out: &mut dyn Write, StackGrowth { difference, stack }: &StackGrowth) -> io::Result<()> {
    let [bytes, blocks] = figures(difference);
    let mut frames = own_frames(stack).iter().take(FRAMES).map(brief);
    writeln!(out, "  {bytes:>12} {blocks:>16}  {}", frames.next().unwrap_or_else(|| "(no stack)".into()))?;
    frames.try_for_each(|frame| writeln!(out, "  {:29}  {frame}", ""))
}
