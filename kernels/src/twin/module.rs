//! Puts a twin's module together.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::body::{self, Whole, extra_parameters};
use super::bounds::{Analysis, needs};
use super::output::{Output, emit};
use super::reach::Reach;
use super::sink::sink_products;
use super::variables::{Resolver, Variables};
use super::{Object, Options, Region, Statistics, Twin, judge};
use crate::error::{Error, Result};
use crate::protocol::Layout;
use crate::ptx::{Function, Instruction, Meaning, Operand, Space, Unit};

/// The source file of a twin's own line information.
pub const FILE: &str = "cutrace-twin";
/// The first with `%dynamic_smem_size`.
const OLDEST_VERSION: (u32, u32) = (4, 1);
/// With up to one of these counts of registers, a multiprocessor holds the same number of warps.
const REGISTER_STEPS: [u32; 11] = [32, 40, 48, 56, 64, 72, 80, 96, 128, 168, 255];

pub fn write(unit: &Arc<Unit>, kernel: &str, options: Options, resolve: &mut Resolver) -> Result<Twin> {
    if !unit.has_wide_addresses {
        return Err(Error::Unsupported("32-bit addresses"));
    }
    let mut reach = Reach::of(unit, kernel)?;
    reach.functions.iter_mut().for_each(sink_products);
    let entry = reach.functions.first().ok_or(Error::NoSuchKernel)?;
    let mut instructions = reach.functions.iter().flat_map(Function::instructions);
    let mut output = Output {
        options,
        emulates_byte_atomics: instructions.any(|(_, each)| each.has("cas") && each.has("b32")),
        layout: room_after(unit, entry)
            .and_then(Layout::new)
            .ok_or(Error::Unsupported("all the room for parameters"))?,
        variables: Variables::bind(unit, &reach.functions, resolve)?,
        sites: Vec::new(),
        members: Vec::new(),
        objects: vec![Object { region: Region::Shared, name: String::new(), is_dynamic: false }],
        positions: Vec::new(),
        statistics: Statistics::default(),
    };
    let analyses: Vec<_> = reach.functions.iter().map(Analysis::of).collect();
    let knows_all_shared = !reach.functions.iter().any(|function| hides_shared_memory(unit, function));
    let whole = Whole { needs: needs(&analyses), knows_all_shared, is_debug: unit.is_debug() };
    let bodies: Vec<_> = analyses.iter().map(|analysis| body::write(analysis, &whole, &mut output)).collect();

    let mut text = preamble(unit, &reach);
    text += &output.variables.declarations;
    judge::define(&mut text, &output);
    for function in reach.functions.iter().skip(1) {
        emit!(text, "{};", function_header(function, &whole));
    }
    for (function, body) in reach.functions.iter().zip(bodies) {
        let header =
            if function.is_kernel { kernel_header(function, &output) } else { function_header(function, &whole) };
        emit!(text, "{header}\n{body}");
    }
    Ok(Twin {
        text,
        unit: unit.clone(),
        parameter_sizes: entry.parameters.iter().map(|(variable, _)| variable.bytes as usize).collect(),
        loads_wide_integers: reach
            .functions
            .iter()
            .flat_map(Function::instructions)
            .any(|(_, each)| is_wide_load(each)),
        only_calls: only_calls(&reach.functions),
        layout: output.layout,
        sites: output.sites,
        objects: output.objects,
        statistics: output.statistics,
        positions: output.positions,
    })
}

fn is_wide_load(instruction: &Instruction) -> bool {
    let reads_memory = instruction.sources().iter().any(Operand::is_address) && instruction.space() != Space::Parameter;
    reads_memory && instruction.type_bytes() >= Some(8) && !instruction.is_floating()
}

fn preamble(unit: &Unit, reach: &Reach) -> String {
    let (major, minor) = unit.version.max(OLDEST_VERSION);
    let target: Vec<_> = unit.target.iter().map(String::as_str).filter(|option| *option != "debug").collect();
    let mut text =
        format!(".version {major}.{minor}\n.target {}\n.address_size 64\n.file 1 \"{FILE}\"\n", target.join(", "));
    let externals = reach.externals.iter().filter_map(|name| Some(&unit.item(name)?.span));
    for span in unit.pragmas.iter().chain(externals) {
        emit!(text, "{}", unit.lexer(span).collect::<Vec<_>>().join(" "));
    }
    text
}

/// How many more bytes of parameters a kernel may have.
fn room_after(unit: &Unit, kernel: &Function) -> Option<usize> {
    let limit: u64 = if unit.version >= (8, 1) && unit.architecture() >= 70 { 32_764 } else { 4096 };
    let used = kernel.parameters.iter().try_fold(0_u64, |used, (variable, _)| {
        // The parameters do not start at a multiple of a large alignment.
        let padding = if variable.alignment > 16 { variable.alignment } else { 0 };
        used.checked_next_multiple_of(variable.alignment)?.checked_add(variable.bytes)?.checked_add(padding)
    });
    Some(limit.checked_sub(used?.checked_next_multiple_of(8)?)? as usize)
}

/// Whether it uses shared memory that the kernel cannot name.
fn hides_shared_memory(unit: &Unit, function: &Function) -> bool {
    let is_shared = |meaning| matches!(meaning, Meaning::Own(variable) if variable.space == Space::Shared);
    let text = unit.item(function.name).and_then(|item| unit.text.get(item.span.clone())).unwrap_or_default();
    text.contains("%reserved_smem")
        || !function.is_kernel && function.symbols.iter().any(|(_, each)| is_shared(each.meaning))
}

fn header(keyword: &str, function: &Function, extra: impl Iterator<Item = String>) -> String {
    let parameters: Vec<_> = function.parameters.iter().map(|(_, text)| text.clone()).chain(extra).collect();
    format!(
        "{keyword} {} {}(\n{}\n) {}",
        function.results,
        function.name,
        parameters.join(",\n"),
        function.tuning.join(" ")
    )
}

fn function_header(function: &Function, whole: &Whole) -> String {
    let extra = whole.needs.get(function.name).into_iter().flat_map(extra_parameters).enumerate();
    header(".func", function, extra.map(|(index, (_, kind))| format!(".param {kind} cutrace_extra{index}")))
}

fn kernel_header(kernel: &Function, output: &Output) -> String {
    let extra = format!(".param .align 8 .b8 cutrace_launch[{}]", output.layout.bytes());
    let mut text = header(".visible .entry", kernel, [extra].into_iter());
    let limit = output.options.registers.and_then(|used| REGISTER_STEPS.into_iter().find(|step| used <= *step));
    if let Some(limit) = limit.filter(|_| !kernel.tuning.contains(&".maxnreg")) {
        text += &format!(" .maxnreg {limit}");
    }
    text
}

fn only_calls(functions: &[Function]) -> BTreeMap<String, usize> {
    let mut calls = BTreeMap::new();
    for function in functions {
        for (_, call) in function.instructions() {
            let Some(callee) = call.callee() else { continue };
            calls.entry(function.symbols.name(callee)).and_modify(|only| *only = None).or_insert(Some(call.position));
        }
    }
    calls.into_iter().filter_map(|(name, only)| Some((name.to_owned(), only?))).collect()
}
