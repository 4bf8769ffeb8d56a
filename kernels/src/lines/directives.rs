//! `.loc file line column, function_name label, inlined_at file line column`.
//!
//! The place after `inlined_at` was itself the subject of an earlier `.loc`, which says where that was inlined.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Frame, MOST_FRAMES};
use crate::bytes::{text, until_zero};
use crate::ptx::{Lexer, Unit, number};

/// File, line, column.
type FileLineColumn = [i64; 3];

#[derive(Clone, Copy)]
struct Location<'a> {
    place: FileLineColumn,
    /// A label in `.debug_str`, and an offset from it.
    function: Option<(&'a str, i64)>,
    caller: Option<usize>,
}

/// The frames in force at the end of `span`, which starts where its function does.
pub fn frames(unit: &Unit, span: Range<usize>) -> Option<Vec<Frame>> {
    let (mut lexer, mut locations) = (unit.lexer(&span), Vec::new());
    let mut latest = BTreeMap::<FileLineColumn, usize>::new();
    let (mut current, mut last_with_line) = (None, None);
    while lexer.any(|token| token == ".loc") {
        let mut line = lexer.rest_of_line();
        let mut location = Location { place: place(&mut line)?, function: None, caller: None };
        if line.accept(",") && line.accept("function_name") {
            let label = line.next()?;
            location.function = Some((label, if line.accept("+") { number(line.next()?)? } else { 0 }));
            line.find(|token| *token == "inlined_at")?;
            let call = place(&mut line)?;
            location.caller = Some(*latest.entry(call).or_insert_with(|| {
                locations.push(Location { place: call, function: None, caller: None });
                locations.len().saturating_sub(1)
            }));
        }
        current = Some(locations.len());
        latest.insert(location.place, locations.len());
        // Code that the compiler merged from several lines has line zero. The line before is usually one of them.
        if matches!(location.place, [_, (1..), _]) {
            last_with_line = current;
        }
        locations.push(location);
    }
    let innermost = locations.get(last_with_line.or(current)?);
    let chain = std::iter::successors(innermost, |location| locations.get(location.caller?));
    let frame = |location: &Location| {
        let [file, line, column] = location.place;
        Frame {
            function: location.function.and_then(|(label, offset)| string(unit, label, offset)).unwrap_or_default(),
            file: unit.files.get(&file).cloned().unwrap_or_default(),
            line: line as u32,
            column: column as u32,
            is_inlined: location.caller.is_some(),
        }
    };
    Some(chain.take(MOST_FRAMES).map(frame).collect())
}

fn place(line: &mut Lexer) -> Option<FileLineColumn> {
    Some([number(line.next()?)?, number(line.next()?)?, number(line.next()?)?])
}

fn string(unit: &Unit, label: &str, offset: i64) -> Option<String> {
    let mut tokens = Lexer::new(&unit.text, unit.strings?).take_while(|token| *token != "}");
    if label != ".debug_str" {
        tokens.find(|token| *token == label)?;
    }
    let bytes = tokens.filter_map(number).skip(usize::try_from(offset).ok()?).map(|byte| byte as u8);
    Some(text(until_zero(&bytes.take_while(|byte| *byte != 0).collect::<Vec<_>>())))
}
