//! Decides where checks stand.
//!
//! A branch before each access would keep the assembler from starting loads early, which costs far more than
//! the comparisons do. So straight-line code has as few *checkpoints* as it can. Each computes the addresses of
//! the accesses after it, tests them all, and branches once. Accesses at constant distances form a *group*,
//! of which only the two ends are tested.

use std::collections::BTreeSet;

use super::Site;
use super::access::{Access, Condition, Size, accesses};
use super::bounds::{Analysis, Bounds, Verdict};
use super::output::{Output, count};
use super::values::{Sum, Values, Version};
use crate::protocol::ArgumentWord;
use crate::ptx::{Instruction, Space, Statement};

/// The addresses of a checkpoint are all in registers at once.
const MOST_GROUPS: usize = 16;
/// How many earlier checkpoints are searched for a group to join.
const LOOK_BACK: usize = 16;
const FARTHEST: i64 = 1 << 28;

pub struct Group {
    pub base: Version,
    sum: Sum,
    pub space: Space,
    pub bounds: Bounds,
    pub conditions: Vec<Condition<Version>>,
    /// With the register that it names, if its only member's size is not fixed.
    pub size: Option<(Size, Version)>,
    /// Each one's site, offset from `base`, and size or greatest size.
    pub members: Vec<(usize, i64, u32)>,
    pub can_be_skipped: bool,
}

pub struct Checkpoint {
    /// It stands before this statement.
    pub place: usize,
    pub groups: Vec<Group>,
}

#[derive(Default)]
pub struct Plan {
    pub checkpoints: Vec<Checkpoint>,
    pub values: Values,
    /// How many of the checkpoints belong to earlier straight-line code.
    closed: usize,
    /// Where a chain of additions with carry began, if one is under way. A call may lose the carry.
    carry_since: Option<usize>,
}

impl Plan {
    pub fn of(analysis: &Analysis, passed: &BTreeSet<ArgumentWord>, output: &mut Output) -> Self {
        let (function, mut plan) = (analysis.function, Self::default());
        for (index, statement) in function.statements.iter().enumerate() {
            let Statement::Instruction(instruction) = statement else {
                if let Statement::Label(_) = statement {
                    plan.close();
                }
                continue;
            };
            for access in accesses(instruction, &function.symbols) {
                let verdict = access.as_ref().map_or(Verdict::Unchecked, |access| analysis.verdict(access, passed));
                let is_traced = match (verdict, access) {
                    (Verdict::Safe, _) => Some(true),
                    (Verdict::Check(bounds), Some(access)) => plan.check(analysis, index, access, bounds, output),
                    _ => None,
                };
                let statistics = &mut output.statistics;
                count(&mut statistics.accesses, 1);
                match is_traced {
                    Some(true) => count(&mut statistics.traced, 1),
                    Some(false) => count(&mut statistics.looked_up, 1),
                    None => count(&mut statistics.unchecked, 1),
                }
            }
            plan.pass(analysis, index, instruction, output.options.clamp);
        }
        plan
    }

    fn close(&mut self) {
        self.values.start_anew();
        (self.closed, self.carry_since) = (self.checkpoints.len(), None);
    }

    fn pass(&mut self, analysis: &Analysis, index: usize, instruction: &Instruction, is_clamping: bool) {
        self.values.record(analysis.function, index, instruction);
        if instruction.has("cc") {
            let following = (index..).skip(1).take(64).filter_map(|next| analysis.function.instruction(next));
            let uses_carry = |next: &Instruction| matches!(next.name(), "addc" | "subc" | "madc");
            let is_used = { following }.find(|next| uses_carry(next) || next.has("cc")).is_some_and(uses_carry);
            self.carry_since = self.carry_since.or(Some(index)).filter(|_| is_used);
        } else if matches!(instruction.name(), "addc" | "subc" | "madc") {
            self.carry_since = None;
        }
        if instruction.may_leave() {
            self.close();
        } else if is_clamping {
            self.closed = self.checkpoints.len();
        }
    }

    /// Returns whether the access is compared with its origin, or `None` if it cannot be checked.
    fn check(
        &mut self,
        analysis: &Analysis,
        index: usize,
        access: Access,
        bounds: Bounds,
        output: &mut Output,
    ) -> Option<bool> {
        let bounds = match bounds {
            Bounds::Argument(pointer) if output.layout.bounds(pointer).is_none() => Bounds::Cache(0),
            other => other,
        };
        let mut group = self.group_of(&access, bounds, output.sites.len())?;
        if analysis.is_rounded(access.base) && access.offset == 0 && matches!(access.size, Size::Fixed(..=16)) {
            group.members.iter_mut().for_each(|(_, _, size)| *size = 1);
        }
        let place = self.carry_since.unwrap_or(index);
        group.can_be_skipped &= place == index;
        self.place(group, place)?;
        output.sites.push(Site { writes: access.writes, position: analysis.function.instruction(index)?.position });
        Some(!matches!(bounds, Bounds::Cache(_) | Bounds::AllShared))
    }

    fn group_of(&self, access: &Access, bounds: Bounds, site: usize) -> Option<Group> {
        let current = |symbol| self.values.current(symbol);
        let condition = |condition: &Condition<_>| match *condition {
            Condition::Predicate { register, is_negated } => {
                Condition::Predicate { register: current(register), is_negated }
            }
            Condition::NotZero(register) => Condition::NotZero(current(register)),
            Condition::LaneBelow(lanes) => Condition::LaneBelow(lanes),
        };
        let (bytes, size) = match access.size {
            Size::Fixed(bytes) => (bytes, None),
            Size::AtMost(register, bytes) => (bytes, Some((access.size, current(register)))),
            Size::Computed { register, .. } => (0, Some((access.size, current(register)))),
        };
        i32::try_from(access.offset).ok().filter(|_| i64::from(bytes) < FARTHEST)?;
        Some(Group {
            base: current(access.base),
            sum: self.values.sum(current(access.base)),
            space: access.space,
            bounds,
            conditions: access.conditions.iter().map(condition).collect(),
            size,
            members: vec![(site, access.offset, bytes)],
            can_be_skipped: access.can_be_skipped,
        })
    }

    fn place(&mut self, group: Group, latest: usize) -> Option<()> {
        let earliest = group.inputs().map(|version| self.values.earliest(version)).max().unwrap_or(0);
        let open = self.checkpoints.get_mut(self.closed..)?;
        if open
            .iter_mut()
            .rev()
            .take(LOOK_BACK)
            .flat_map(|each| &mut each.groups)
            .any(|known| known.absorb(&group).is_some())
        {
            return Some(());
        }
        match open.last_mut() {
            Some(last) if earliest <= last.place && (last.groups.len() < MOST_GROUPS || last.place == latest) => {
                last.groups.push(group);
            }
            _ if earliest <= latest => self.checkpoints.push(Checkpoint { place: latest, groups: vec![group] }),
            _ => return None,
        }
        Some(())
    }
}

impl Group {
    /// The registers that its test reads.
    pub fn inputs(&self) -> impl Iterator<Item = Version> {
        let conditions = self.conditions.iter().filter_map(|condition| match condition {
            Condition::Predicate { register, .. } | Condition::NotZero(register) => Some(*register),
            Condition::LaneBelow(_) => None,
        });
        conditions.chain([self.base]).chain(self.size.map(|(_, register)| register))
    }

    /// The offsets from `base` of its first byte, and of the byte after its last.
    pub fn span(&self) -> (i64, i64) {
        let ends = self.members.iter().map(|(_, offset, size)| (*offset, offset.saturating_add((*size).into())));
        ends.reduce(|(low, high), (start, end)| (low.min(start), high.max(end))).unwrap_or_default()
    }

    fn is_alike(&self, other: &Self) -> bool {
        let kind = |group: &Self| (group.sum.root, group.space, group.bounds, group.size.is_none());
        kind(self) == kind(other) && self.size.is_none() && self.conditions == other.conditions
    }

    fn absorb(&mut self, other: &Self) -> Option<()> {
        let (site, offset, size) = *other.members.first()?;
        let offset = offset.checked_add(other.sum.offset.checked_sub(self.sum.offset)?)?;
        let is_near = self.members.first()?.1.abs_diff(offset) < FARTHEST as u64;
        let is_same_line = (self.sum.step, self.sum.steps) == (other.sum.step, other.sum.steps);
        (is_near && is_same_line && self.is_alike(other)).then(|| self.members.push((site, offset, size)))
    }

    /// Whether others lie at fewer and at more steps of the same stride. If those are within bounds, so is this.
    pub fn lies_between(&self, others: &[Self]) -> bool {
        let is_parallel = |other: &&Self| {
            let has_same_step = other.sum.step.is_none() || other.sum.step == self.sum.step;
            has_same_step && self.is_alike(other) && (other.sum.offset, other.span()) == (self.sum.offset, self.span())
        };
        let steps = || others.iter().filter(is_parallel).map(|other| other.sum.steps);
        steps().any(|steps| steps < self.sum.steps) && steps().any(|steps| steps > self.sum.steps)
    }
}
