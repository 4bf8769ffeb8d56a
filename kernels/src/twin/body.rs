//! The text of one function of a twin: its own statements, with checkpoints between them.

use std::collections::BTreeSet;

use super::bounds::{Analysis, Bounds, CACHES, Needs};
use super::checks::{SHARED_OFFSET_MASK, registers_of};
use super::judge;
use super::output::{Output, emit};
use super::plan::{Checkpoint, Group, Loop, Plan};
use super::seams::{Seams, is_unrounded};
use super::values::Version;
use super::variables::declaration;
use crate::protocol::ArgumentWord;
use crate::ptx::{Function, Guard, Instruction, Meaning, Piece, Space, Statement, SymbolId, Variable};

const SCRATCH: &str = "\
.reg .pred %cutrace_bad, %cutrace_out, %cutrace_p;
.reg .b32 %cutrace_w, %cutrace_offset, %cutrace_size, %cutrace_object,  %cutrace_shared_end;
.reg .b64 %cutrace_x, %cutrace_at, %cutrace_start, %cutrace_length, %cutrace_table, %cutrace_clock, %cutrace_tags;";
const CONTEXT: [&str; 3] = ["table", "clock", "tags"];
const BOUNDS: [(&str, &str); 3] = [("start", ".b64"), ("length", ".b64"), ("object", ".b32")];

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
    analysis: &'w Analysis<'f>,
    whole: &'w Whole<'f>,
    plan: &'w Plan<'f>,
    declarations: String,
    /// The slow paths, which follow the function's last statement.
    cold: String,
    /// The statements that have a predicate for skipping them.
    skippable: BTreeSet<usize>,
    /// The statement before which the current checkpoint stands.
    place: usize,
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

    fn checkpoint(&mut self, number: usize, checkpoint: &Checkpoint, can_be_reached: bool) {
        self.place = checkpoint.place;
        let (counted, tested): (Vec<_>, Vec<_>) = checkpoint.tested().partition(|group| group.stride.is_some());
        let mut repeated = BTreeSet::new();
        self.repeat_for(tested.iter().copied(), &mut repeated);
        for statement in checkpoint.groups.iter().filter_map(|group| group.skips) {
            if self.skippable.insert(statement) {
                emit!(self.declarations, ".reg .pred %cutrace_skip{statement};");
                emit!(self.text, "mov.pred %cutrace_skip{statement}, 0;");
            }
        }
        let turns = format!("%cutrace_turns{number}");
        emit!(self.text, "mov.pred %cutrace_bad, 0;");
        tested.iter().for_each(|group| self.test(group, &turns));
        let mut is_slow = "%cutrace_bad";
        if checkpoint.counts_turns() {
            emit!(self.declarations, ".reg .b32 {turns};");
            emit!(self.text, "sub.s32 {turns}, {turns}, 1;\nsetp.lt.or.s32 %cutrace_p, {turns}, 0, %cutrace_bad;");
            is_slow = "%cutrace_p";
        }
        // A label within braces cannot be named from outside them.
        let hot = if can_be_reached {
            emit!(self.text, "@{is_slow} bra $cutrace_slow{number};\n$cutrace_go{number}:");
            Some(std::mem::replace(&mut self.text, format!("$cutrace_slow{number}:\n")))
        } else {
            emit!(self.text, "@!{is_slow} bra $cutrace_go{number};");
            None
        };
        if checkpoint.counts_turns() {
            self.repeat_for(counted.iter().copied(), &mut repeated);
            emit!(self.text, "mov.s32 {turns}, {};", i32::MAX);
            counted.iter().for_each(|group| self.test(group, &turns));
            emit!(self.text, "@!%cutrace_bad bra $cutrace_go{number};");
        }
        self.repeat_for(checkpoint.groups.iter(), &mut repeated);
        self.slow_path(checkpoint);
        match hot {
            Some(hot) => {
                emit!(self.text, "bra $cutrace_go{number};");
                self.cold += &std::mem::replace(&mut self.text, hot);
            }
            None => emit!(self.text, "$cutrace_go{number}:"),
        }
    }

    fn unless_skipped(&mut self, index: usize, instruction: &Instruction) {
        let guard = match instruction.guard {
            Some(Guard { predicate, is_negated }) => {
                let operation = if is_negated { "mov" } else { "not" };
                emit!(self.text, "{operation}.pred %cutrace_p, {};", self.function.symbols.name(predicate));
                emit!(self.text, "or.pred %cutrace_p, %cutrace_p, %cutrace_skip{index};");
                "@!%cutrace_p".into()
            }
            None => format!("@!%cutrace_skip{index}"),
        };
        self.text += &format!("{guard} ");
        self.instruction(index, &Instruction { guard: None, ..instruction.clone() });
        for result in instruction.results() {
            if let Some(Variable { lanes: 1, bytes: bytes @ (2 | 4 | 8), .. }) = self.function.symbols.register(result)
            {
                let name = self.function.symbols.name(result);
                emit!(self.text, "@%cutrace_skip{index} mov.b{} {name}, 0;", bytes.saturating_mul(8));
            }
        }
    }

    /// The register that has a value at the current checkpoint.
    pub fn name_of(&self, version: Version) -> String {
        match version.statement {
            Some(statement) if statement >= self.place => format!("%cutrace_early{}_{statement}", self.place),
            _ => self.function.symbols.name(version.symbol).to_owned(),
        }
    }

    fn repeat_for<'g>(&mut self, groups: impl Iterator<Item = &'g Group>, repeated: &mut BTreeSet<usize>) {
        for statement in self.plan.values.slice(self.place, groups.flat_map(Group::inputs).collect()) {
            if repeated.insert(statement) {
                self.repeat(statement);
            }
        }
    }

    /// A loop that is entered anew knows of no safe turns.
    fn enter(&mut self, label: &str, from: Option<usize>) {
        let is_entered = |each: &&Loop| from.is_none_or(|from| !each.statements.contains(&from));
        for number in
            self.plan.loops.get(label).filter(is_entered).into_iter().flat_map(|each| each.checkpoints.clone())
        {
            if self.plan.checkpoints.get(number).is_some_and(Checkpoint::counts_turns) {
                emit!(self.text, "mov.s32 %cutrace_turns{number}, 0;");
            }
        }
    }

    /// Computes a later statement's result ahead of time. The assembler then drops the statement itself.
    fn repeat(&mut self, statement: usize) -> Option<()> {
        let instruction = self.function.instruction(statement)?;
        let result = instruction.results().next()?;
        let name = self.name_of(Version { symbol: result, statement: Some(statement) });
        emit!(self.declarations, ".reg {} {name};", self.function.symbols.register(result)?.element);
        let names: Vec<_> = self.plan.values.sources(statement).iter().map(|source| self.name_of(*source)).collect();
        self.print(instruction, [name].into_iter().chain(names), "");
        Some(())
    }

    fn instruction(&mut self, index: usize, instruction: &Instruction) {
        let symbols = &self.function.symbols;
        let names =
            instruction.operands.iter().flat_map(|operand| operand.symbols()).map(|id| symbols.name(id).to_owned());
        let Some(wanted) = instruction.callee().and_then(|callee| self.whole.needs.get(symbols.name(callee))) else {
            return self.print(instruction, names, "");
        };
        self.load_context(true);
        let mut extra = CONTEXT.map(|part| format!("%cutrace_{part}")).to_vec();
        for (number, word) in wanted.iter().enumerate() {
            let register = self.analysis.passed_register(index, *word);
            self.load_bounds(register.and_then(|register| self.analysis.of_origin(register)));
            for (part, kind) in BOUNDS {
                let name = format!("%cutrace_call{index}_{number}_{part}");
                emit!(self.declarations, ".reg {kind} {name};");
                emit!(self.text, "mov{kind} {name}, %cutrace_{part};");
                extra.push(name);
            }
        }
        self.print(instruction, names, &extra.join(", "));
    }

    /// `names` stand for the operands' symbols, in order. `extra` is added to a call's arguments.
    fn print(&mut self, instruction: &Instruction, mut names: impl Iterator<Item = String>, extra: &str) {
        let mut operands = Vec::new();
        for operand in &instruction.operands {
            let mut piece = |piece: &Piece| match piece {
                Piece::Symbol(_) => names.next().unwrap_or_default(),
                Piece::Text(text) => (*text).to_owned(),
            };
            let mut text: String = operand.0.iter().map(&mut piece).collect();
            // A variable's name may be followed by an offset, but the register that replaces it may not.
            if let Some((id, offset)) =
                operand.offset_symbol().filter(|(id, _)| operand.0.len() > 1 && self.is_bound(*id))
            {
                emit!(self.text, "add.s64 %cutrace_x, {}, {offset};", self.function.symbols.name(id));
                text = "%cutrace_x".into();
            }
            operands.push(text);
        }
        if !extra.is_empty() {
            let own = instruction.arguments().and_then(|_| operands.pop()).unwrap_or_default();
            let own = own.trim_matches(['(', ')']);
            operands.push(format!("({own}{}{extra})", if own.is_empty() { "" } else { ", " }));
        }
        let guard = instruction.guard.map(|guard| {
            format!("@{}{} ", if guard.is_negated { "!" } else { "" }, self.function.symbols.name(guard.predicate))
        });
        emit!(self.text, "{}{} {};", guard.unwrap_or_default(), self.opcode(instruction), operands.join(", "));
    }

    fn is_bound(&self, id: SymbolId) -> bool {
        let is_outer = self.function.symbols.get(id).is_some_and(|symbol| matches!(symbol.meaning, Meaning::Outer(_)));
        is_outer && self.output.variables.binding(self.function.symbols.name(id)).is_some()
    }

    fn opcode(&self, instruction: &Instruction) -> String {
        match instruction.name() {
            "ld" if instruction.has("const") => instruction.opcode.replacen(".const", ".global.nc", 1),
            _ if instruction.has("const") => instruction.opcode.replacen(".const", ".global", 1),
            "add" | "sub" if self.whole.is_debug && is_unrounded(instruction) => {
                instruction.opcode.replacen('.', ".rn.", 1)
            }
            _ => instruction.opcode.clone(),
        }
    }
}
