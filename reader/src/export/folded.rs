//! Folded stacks, as flamegraph.pl, inferno and speedscope read them.

use std::io::{self, Write};

use cutrace_format::finding::Region;

use crate::stats::{CallTree, Measure, Profile};
use crate::symbols::Symbolizer;
use crate::text::printable;

/// Writes a line for each stack: the program and the functions, outermost first, and one figure.
pub fn write_folded(
    out: &mut dyn Write,
    profiles: &[Profile],
    symbols: &Symbolizer,
    region: Region,
    measure: Measure,
) -> io::Result<()> {
    let mut tree = CallTree::for_measure(profiles, region, measure, symbols);
    // The format has no escapes.
    tree.names.iter_mut().for_each(|name| *name = printable(name).replace(';', ","));
    for (index, node) in tree.nodes.iter().enumerate().filter(|(_, node)| measure.of(&node.own) > 0) {
        let mut path = tree.path(index);
        path.reverse();
        writeln!(out, "{} {}", path.join(";"), measure.of(&node.own))?;
    }
    Ok(())
}
