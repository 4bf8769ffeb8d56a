//! One finding for each stack that has lost blocks. A later search corrects its figures in place.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cutrace_format::StackId;
use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension::{self, Extension, LeakFigure};
use cutrace_format::finding::{Detail, Detection, Finding, Kind, Object, Region};

use super::Occasion;
use super::graph::Leak;
use crate::check::findings;
use crate::env::generation;
use crate::sys::lock::Lock;
use crate::thread::context::Context;
use crate::trace::records;
use crate::unwind::intern;

struct Reported {
    /// The address that the finding has.
    example: u64,
    /// What the trace says now, in the order of [`figures_of`].
    figures: [u64; 4],
    /// The counts of the records that have corrected them.
    corrections: [Option<&'static AtomicU64>; 4],
}

/// By the trace's generation too, since a forked child's findings are its own.
static REPORTED: Lock<BTreeMap<(u32, Region, StackId), Reported>> = Lock::new(BTreeMap::new());

fn figures_of(leak: &Leak) -> [(LeakFigure, u64); 4] {
    [
        (LeakFigure::Blocks, leak.direct.0),
        (LeakFigure::Bytes, leak.direct.1),
        (LeakFigure::IndirectBlocks, leak.indirect.0),
        (LeakFigure::IndirectBytes, leak.indirect.1),
    ]
}

impl Reported {
    fn correct(&mut self, leak: &Leak) {
        for (index, (figure, value)) in figures_of(leak).into_iter().enumerate() {
            if std::mem::replace(&mut self.figures[index], value) == value {
                continue;
            }
            let correction = &mut self.corrections[index];
            if correction.is_none() {
                let framed = extension::alone(ChunkKind::Essentials, &Extension::Lost { block: self.example, figure });
                *correction = records::append_framed(ChunkKind::Essentials, &framed);
            }
            correction.inspect(|count| count.store(value, Relaxed));
        }
    }
}

pub fn report(context: &mut Context, leak: &Leak, occasion: Occasion) {
    let node = &leak.example;
    let key = (generation::of_trace(), node.region, node.stack);
    if let Some(mut all) = REPORTED.try_lock() {
        if let Some(reported) = all.get_mut(&key) {
            return reported.correct(leak);
        }
        let figures = figures_of(leak).map(|(_, value)| value);
        all.insert(key, Reported { example: node.range.start as u64, figures, corrections: [None; 4] });
    }

    let stack = intern::frames(node.stack);
    let object = Object {
        region: node.region,
        start: node.range.start as u64,
        size: node.range.len() as u64,
        allocated: stack.clone(),
        ..Object::default()
    };
    let totals = [(leak.direct, false), (leak.indirect, true)].into_iter().filter(|((blocks, _), _)| *blocks > 0);
    let details = totals.map(|((blocks, bytes), indirect)| Detail::Leaked { blocks, bytes, indirect }).collect();
    let finding = Finding {
        kind: Kind::Leak,
        size: Some(leak.direct.1),
        object: Some(object),
        stack,
        detection: Detection::AtExit,
        details,
        ..Finding::default()
    };
    let extensions: &[_] = if occasion == Occasion::Check { &[Extension::FoundByCheck] } else { &[] };
    findings::report_extended(context, finding, extensions, leak.direct.0);
}
