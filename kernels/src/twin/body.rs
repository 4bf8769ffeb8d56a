//! The text of one function of a twin: its own statements, with checkpoints between them.

use std::collections::BTreeSet;

use super::bounds::{Analysis, Bounds, CACHES, Needs};
use super::checks::{SHARED_OFFSET_MASK, registers_of};
use super::judge;
use super::output::{Output, emit};
use super::plan::Plan;
use super::seams::Seams;
use super::variables::declaration;
use crate::protocol::ArgumentWord;
use crate::ptx::{Function, Instruction, Meaning, Space, Statement, Variable};

const SCRATCH: &str = "\
.reg .pred %cutrace_bad, %cutrace_out, %cutrace_p;
.reg .b32 %cutrace_w, %cutrace_offset, %cutrace_size, %cutrace_object,  %cutrace_shared_end;
.reg .b64 %cutrace_x, %cutrace_at, %cutrace_start, %cutrace_length, %cutrace_table, %cutrace_clock, %cutrace_tags;";
pub const CONTEXT: [&str; 3] = ["table", "clock", "tags"];
pub const BOUNDS: [(&str, &str); 3] = [("start", ".b64"), ("length", ".b64"), ("object", ".b32")];

/// What all functions of a twin share.
pub struct Whole<'f> {
    pub needs: Needs<'f>,
    /// Whether the kernel can tell where shared memory ends.
    pub knows_all_shared: bool,
    /// `-G` keeps the assembler from fusing a product and a sum.
    pub is_debug: bool,
}

pub struct Writer<'w, 'f> {
    pub function: &'f Function<'f>,
    pub output: &'w mut Output<'f>,
    pub passed: &'w BTreeSet<ArgumentWord>,
    pub text: String,
    pub analysis: &'w Analysis<'f>,
    pub whole: &'w Whole<'f>,
    pub plan: &'w Plan<'f>,
    pub declarations: String,
    /// The slow paths, which follow the function's last statement.
    pub cold: String,
    /// The statements that have a predicate for skipping them.
    pub skippable: BTreeSet<usize>,
    /// The statement before which the current checkpoint stands.
    pub place: usize,
}

/// The parameters that a device function gains.
pub fn extra_parameters(passed: &BTreeSet<ArgumentWord>) -> impl Iterator<Item = (String, &'static str)> {
    let stems = passed.iter().filter_map(|word| registers_of(Bounds::Passed(*word)));
    let bounds = stems.flat_map(|stem| BOUNDS.map(|(part, kind)| (format!("{stem}_{part}"), kind)));
    CONTEXT.into_iter().map(|part| (format!("%cutrace_{part}"), ".b64")).chain(bounds)
}

/// From the opening brace to the closing one.
pub fn write<'f>(analysis: &Analysis<'f>, whole: &Whole<'f>, output: &mut Output<'f>) -> String {
    let (function, none) = (analysis.function, BTreeSet::new());
    let passed = whole.needs.get(function.name).unwrap_or(&none);
    let plan = &Plan::of(analysis, &Seams::of(function, !whole.is_debug), passed, output);
    let (text, declarations, cold, skippable) = Default::default();
    let mut writer =
        Writer { function, output, passed, text, analysis, whole, plan, declarations, cold, skippable, place: 0 };
    writer.prologue();
    writer.statements();
    format!("{{\n{SCRATCH}\n{}{}ret;\n{}}}\n", writer.declarations, writer.text, writer.cold)
}

impl Writer<'_, '_> {
    fn prologue(&mut self) {
        if let Some(most) = self.plan.checkpoints.iter().map(|checkpoint| checkpoint.groups.len()).max() {
            let bytes = judge::offset_of(most.min(judge::MOST_GROUPS));
            emit!(self.declarations, ".local .align 16 .b8 cutrace_frame[{bytes}];");
        }
        for (_, symbol) in self.function.symbols.iter() {
            match (symbol.meaning, &symbol.name) {
                (Meaning::Register(Variable { lanes: 1, element, .. }), name) => {
                    emit!(self.declarations, ".reg {element} {name};")
                }
                (Meaning::Register(Variable { lanes, element, .. }), name) => {
                    emit!(self.declarations, ".reg .v{lanes} {element} {name};");
                }
                (Meaning::Own(variable), name) => emit!(self.declarations, "{}", declaration(&variable, name)),
                (Meaning::Outer(_), name) => {
                    let Some(binding) = self.output.variables.binding(name) else { continue };
                    emit!(self.declarations, ".reg .b64 {name};");
                    emit!(self.text, "mov.u64 {name}, {};", binding.address);
                }
                _ => {}
            }
        }
        for stem in (0..CACHES).filter_map(|index| registers_of(Bounds::Cache(index))) {
            for (part, kind) in BOUNDS {
                emit!(self.declarations, ".reg {kind} {stem}_{part};");
                emit!(self.text, "mov{kind} {stem}_{part}, 0;");
            }
        }
        if self.function.is_kernel {
            return self.find_end_of_shared();
        }
        for (index, (name, kind)) in extra_parameters(self.passed).enumerate() {
            if index >= CONTEXT.len() {
                emit!(self.declarations, ".reg {kind} {name};");
            }
            emit!(self.text, "ld.param{kind} {name}, [cutrace_extra{index}];");
        }
        emit!(self.text, "mov.b64 {{%cutrace_w, %cutrace_shared_end}}, %cutrace_tags;");
    }

    fn find_end_of_shared(&mut self) {
        let own = self.function.symbols.iter().filter_map(|(_, symbol)| match &symbol.meaning {
            Meaning::Own(variable) if variable.space == Space::Shared => Some((symbol.name.as_str(), variable)),
            _ => None,
        });
        let all: Vec<_> = own.chain(self.output.variables.shared.iter().map(|(name, each)| (*name, each))).collect();
        let is_known = self.whole.knows_all_shared && !all.is_empty();
        emit!(self.text, "mov.u32 %cutrace_shared_end, {};", if is_known { 0 } else { SHARED_OFFSET_MASK });
        // A kernel that names no dynamic array may still be given the memory for one, after the others.
        let has_dynamic = all.iter().any(|(_, variable)| variable.is_dynamic());
        emit!(self.text, "mov.u32 %cutrace_size, %dynamic_smem_size;");
        for (name, variable) in all.into_iter().filter(|_| is_known) {
            emit!(self.text, "mov.u32 %cutrace_w, {name};\nand.b32 %cutrace_w, %cutrace_w, {SHARED_OFFSET_MASK};");
            emit!(self.text, "add.u32 %cutrace_w, %cutrace_w, {};", variable.bytes);
            if variable.is_dynamic() || !has_dynamic {
                emit!(self.text, "add.u32 %cutrace_w, %cutrace_w, %cutrace_size;");
            }
            emit!(self.text, "max.u32 %cutrace_shared_end, %cutrace_shared_end, %cutrace_w;");
        }
    }

    /// A kernel reads the launch's context where it is needed, so that it holds no registers in between.
    pub fn load_context(&mut self, needs_shared_end: bool) {
        if self.function.is_kernel {
            emit!(
                self.text,
                "ld.param.u64 %cutrace_table, [cutrace_launch];\nld.param.u64 %cutrace_clock, [cutrace_launch+8];"
            );
            let end = if needs_shared_end { "%cutrace_shared_end".into() } else { SHARED_OFFSET_MASK.to_string() };
            emit!(
                self.text,
                "ld.param.u32 %cutrace_w, [cutrace_launch+16];\nmov.b64 %cutrace_tags, {{%cutrace_w, {end}}};"
            );
        }
    }

    fn statements(&mut self) {
        let (mut checkpoints, mut depth) = (self.plan.checkpoints.iter().enumerate().peekable(), 0_usize);
        for (index, statement) in self.function.statements.iter().enumerate() {
            match statement {
                Statement::Instruction(instruction) => {
                    self.mark_line(instruction);
                    while let Some((number, checkpoint)) = checkpoints.next_if(|(_, each)| each.place <= index) {
                        self.checkpoint(number, checkpoint, depth == 0);
                    }
                    if let Some(label) = instruction.target() {
                        self.enter(label, Some(index));
                    }
                    if self.skippable.contains(&index) {
                        self.unless_skipped(index, instruction);
                    } else {
                        self.instruction(index, instruction);
                    }
                }
                Statement::Label(label) => {
                    self.enter(label, None);
                    emit!(self.text, "{label}:");
                }
                Statement::Directive(directive) => emit!(self.text, "{directive};"),
                Statement::Open => {
                    depth = depth.saturating_add(1);
                    emit!(self.text, "{{");
                }
                Statement::Close => {
                    depth = depth.saturating_sub(1);
                    emit!(self.text, "}}");
                }
            }
        }
    }

    /// Gives whatever may fault a line of its own, by which a core dump leads back to the original.
    fn mark_line(&mut self, instruction: &Instruction) {
        let has_address = instruction.operands.iter().any(|operand| operand.is_address());
        if has_address && instruction.space() != Space::Parameter
            || matches!(instruction.name(), "call" | "trap" | "brkpt")
        {
            self.output.positions.push(instruction.position);
            emit!(self.text, ".loc 1 {} 0", self.output.positions.len());
        }
    }
}
