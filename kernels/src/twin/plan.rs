//! Decides where checks stand.
//!
//! A branch before each access would keep the assembler from starting loads early, which costs far more than
//! the comparisons do. So straight-line code has as few *checkpoints* as it can. Each computes the addresses of
//! the accesses after it, tests them all, and branches once. Accesses at constant distances form a *group*,
//! of which only the two ends are tested.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use super::Site;
use super::access::{Access, Condition, Size, accesses};
use super::bounds::{Analysis, Bounds, Verdict};
use super::output::{Output, count};
use super::seams::Seams;
use super::strides::{Stride, stride_of};
use super::values::{Sum, Values, Version};
use crate::protocol::ArgumentWord;
use crate::ptx::{Function, Space};

/// The addresses of a checkpoint are all in registers at once.
const MOST_GROUPS: usize = 16;
/// Those with a stride are not.
const MOST_GROUPS_IN_LOOP: usize = 32;
/// How many other groups are searched for one to join, or to lean on.
const LOOK_BACK: usize = 128;
const FARTHEST: i64 = 1 << 28;

#[derive(Clone, Copy)]
pub struct Member {
    pub site: usize,
    /// From the group's base.
    pub offset: i64,
    /// The bytes that must be within bounds, or the most that may have to be.
    pub size: u32,
    /// Further bytes that it touches, and that may lie outside.
    pub slack: u32,
}

pub struct Group {
    pub base: Version,
    sum: Sum,
    pub space: Space,
    pub bounds: Bounds,
    pub conditions: Vec<Condition<Version>>,
    /// With the register that it names, if its only member's size is not fixed.
    pub size: Option<(Size, Version)>,
    pub members: Vec<Member>,
    /// The statement to skip if its only member is stray.
    pub skips: Option<usize>,
    /// Set if its test is made only when the count of safe turns runs out.
    pub stride: Option<Stride>,
}

pub struct Checkpoint {
    /// It stands before this statement.
    pub place: usize,
    pub groups: Vec<Group>,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub checkpoints: Vec<Checkpoint>,
    pub values: Values,
    /// How many of the checkpoints belong to earlier straight-line code.
    closed: usize,
    /// The loops that count their safe turns, by label.
    pub loops: BTreeMap<&'a str, Loop>,
    /// The label and first statement of the loop that is being read.
    open_loop: Option<(&'a str, usize)>,
}

pub struct Loop {
    /// From its label to the branches that go round again.
    pub statements: RangeInclusive<usize>,
    /// Each of these has a count.
    pub checkpoints: Range<usize>,
}

impl<'a> Plan<'a> {
    pub fn of(analysis: &Analysis, seams: &Seams<'a>, passed: &BTreeSet<ArgumentWord>, output: &mut Output) -> Self {
        let (function, mut plan) = (analysis.function, Self::default());
        for index in 0..function.statements.len() {
            if seams.begins_anew(index) {
                plan.close(function, index);
                plan.open_loop = seams.loop_at(index).map(|label| (label, index));
            }
            let Some(instruction) = function.instruction(index) else { continue };
            for access in accesses(instruction, &function.symbols) {
                let verdict = access.as_ref().map_or(Verdict::Unchecked, |access| analysis.verdict(access, passed));
                let is_traced = match (verdict, access) {
                    (Verdict::Safe, _) => Some(true),
                    (Verdict::Check(bounds), Some(access)) => {
                        plan.check(analysis, seams, index, access, bounds, output)
                    }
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
            plan.values.record(function, index, instruction);
        }
        plan
    }

    /// Ends the straight-line code before a statement.
    fn close(&mut self, function: &Function, next: usize) {
        if let Some((label, first)) = self.open_loop {
            for checkpoint in self.checkpoints.iter_mut().skip(self.closed) {
                checkpoint.find_strides(&self.values);
            }
            // A second branch may follow the one that leaves the loop.
            let last = if function.instruction(next).is_some() { next } else { next.saturating_sub(1) };
            self.loops
                .insert(label, Loop { statements: first..=last, checkpoints: self.closed..self.checkpoints.len() });
        }
        self.values.start_anew();
        self.closed = self.checkpoints.len();
    }

    /// Returns whether the access is compared with its origin, or `None` if it cannot be checked.
    fn check(
        &mut self,
        analysis: &Analysis,
        seams: &Seams,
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
        if analysis.may_round_up(&access, output.emulates_byte_atomics) {
            for member in &mut group.members {
                (member.size, member.slack) = (1, member.size.saturating_sub(1));
            }
        }
        let latest = seams.latest(index);
        // A predicate on an access parts a product from its sum, as a branch does.
        group.skips = Some(index).filter(|_| output.options.clamp && access.can_be_skipped && latest == index);
        self.place(group, latest)?;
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
            members: vec![Member { site, offset: access.offset, size: bytes, slack: 0 }],
            skips: None,
            stride: None,
        })
    }

    fn place(&mut self, group: Group, latest: usize) -> Option<()> {
        let earliest = group.inputs().map(|version| self.values.earliest(version)).max().unwrap_or(0);
        let most = if self.open_loop.is_some() { MOST_GROUPS_IN_LOOP } else { MOST_GROUPS };
        let open = self.checkpoints.get_mut(self.closed..)?;
        if open
            .iter_mut()
            .rev()
            .flat_map(|each| each.groups.iter_mut().rev())
            .take(LOOK_BACK)
            .any(|known| known.absorb(&group).is_some())
        {
            return Some(());
        }
        match open.last_mut() {
            Some(last) if earliest <= last.place && (last.groups.len() < most || last.place == latest) => {
                last.groups.push(group);
            }
            _ if earliest <= latest => self.checkpoints.push(Checkpoint { place: latest, groups: vec![group] }),
            _ => return None,
        }
        Some(())
    }
}

impl Checkpoint {
    /// The groups that need a test of their own.
    pub fn tested(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(|group| !group.lies_between(&self.groups))
    }

    pub fn counts_turns(&self) -> bool {
        self.groups.iter().any(|group| group.stride.is_some())
    }

    fn find_strides(&mut self, values: &Values) {
        for group in self
            .groups
            .iter_mut()
            .take(LOOK_BACK)
            .filter(|group| !matches!(group.size, Some((Size::Computed { .. }, _))))
        {
            group.stride = stride_of(values, group.sum);
        }
        // Counting costs about as much as one test.
        if self.tested().filter(|group| group.stride.is_some()).count() < 2 {
            self.groups.iter_mut().for_each(|group| group.stride = None);
        }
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
        let ends = self.members.iter().map(|each| (each.offset, each.offset.saturating_add(each.size.into())));
        ends.reduce(|(low, high), (start, end)| (low.min(start), high.max(end))).unwrap_or_default()
    }

    fn is_alike(&self, other: &Self) -> bool {
        let kind = |group: &Self| (group.sum.root, group.space, group.bounds, group.size.is_none());
        kind(self) == kind(other) && self.size.is_none() && self.conditions == other.conditions
    }

    fn absorb(&mut self, other: &Self) -> Option<()> {
        let member = *other.members.first()?;
        let offset = member.offset.checked_add(other.sum.offset.checked_sub(self.sum.offset)?)?;
        let is_near = self.members.first()?.offset.abs_diff(offset) < FARTHEST as u64;
        let is_same_line = (self.sum.step, self.sum.steps) == (other.sum.step, other.sum.steps);
        let may_join = is_near && is_same_line && self.is_alike(other) && self.skips.or(other.skips).is_none();
        may_join.then(|| self.members.push(Member { offset, ..member }))
    }

    /// Whether others lie at fewer and at more steps of the same stride. If those are within bounds, so is this.
    fn lies_between(&self, others: &[Self]) -> bool {
        let is_parallel = |other: &&Self| {
            let has_same_step = other.sum.step.is_none() || other.sum.step == self.sum.step;
            has_same_step && self.is_alike(other) && (other.sum.offset, other.span()) == (self.sum.offset, self.span())
        };
        let steps = || others.iter().take(LOOK_BACK).filter(is_parallel).map(|other| other.sum.steps);
        steps().any(|steps| steps < self.sum.steps) && steps().any(|steps| steps > self.sum.steps)
    }
}
