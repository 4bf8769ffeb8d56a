//! The text of a checkpoint: the quick tests in line, and one branch to everything else.

use std::collections::BTreeSet;

use super::body::Writer;
use super::output::emit;
use super::plan::{Checkpoint, Group, Loop};
use super::values::Version;

impl Writer<'_, '_> {
    pub fn checkpoint(&mut self, number: usize, checkpoint: &Checkpoint, can_be_reached: bool) {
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

    /// A loop that is entered anew knows of no safe turns.
    pub fn enter(&mut self, label: &str, from: Option<usize>) {
        let is_entered = |each: &&Loop| from.is_none_or(|from| !each.statements.contains(&from));
        for number in
            self.plan.loops.get(label).filter(is_entered).into_iter().flat_map(|each| each.checkpoints.clone())
        {
            if self.plan.checkpoints.get(number).is_some_and(Checkpoint::counts_turns) {
                emit!(self.text, "mov.s32 %cutrace_turns{number}, 0;");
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
}
