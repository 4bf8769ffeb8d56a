//! The text of the quick test of a group, and of loading its address and bounds.

use super::access::{Condition, Size};
use super::body::Writer;
use super::bounds::Bounds;
use super::output::{count, emit};
use super::plan::Group;
use super::strides::Stride;
use super::values::Version;
use super::{Object, Region};
use crate::protocol::{FIRST_OBJECT, NO_OBJECT};
use crate::ptx::{Space, SymbolId};

/// Shared addresses have the block's rank in its cluster above these bits.
pub const SHARED_OFFSET_MASK: u32 = 0xff_ffff;

/// Divides the room ahead of `%cutrace_at` by the stride in `%cutrace_start`, rounded up to a power of two.
const COUNT_TURNS: &str = "\
sub.s64 %cutrace_x, %cutrace_x, %cutrace_at;
setp.lt.s64 %cutrace_p, %cutrace_start, 0;
selp.b64 %cutrace_x, %cutrace_at, %cutrace_x, %cutrace_p;
abs.s64 %cutrace_start, %cutrace_start;
max.u64 %cutrace_start, %cutrace_start, 1;
sub.s64 %cutrace_start, %cutrace_start, 1;
bfind.u64 %cutrace_w, %cutrace_start;
add.s32 %cutrace_w, %cutrace_w, 1;
shr.u64 %cutrace_x, %cutrace_x, %cutrace_w;
cvt.sat.s32.u64 %cutrace_w, %cutrace_x;";

impl Writer<'_, '_> {
    /// Sets `%cutrace_bad` if the group needs a closer look. One with a stride also lowers the count of safe `turns`.
    pub fn test(&mut self, group: &Group, turns: &str) {
        count(&mut self.output.statistics.checks, 1);
        if self.test_window(group).is_none() {
            self.test_offset(group);
        }
        if let Some(stride) = group.stride {
            self.count_turns(group, stride, turns);
        }
        self.and_conditions(group, "%cutrace_out");
        emit!(self.text, "or.pred %cutrace_bad, %cutrace_bad, %cutrace_out;");
    }

    /// The test has left the group's offset in `%cutrace_at`, and the highest that passes in `%cutrace_x`.
    /// A shift stands in for the division. It may give as little as half, and the test is then made again.
    fn count_turns(&mut self, group: &Group, stride: Stride, turns: &str) {
        if stride != Stride::default() {
            match stride.register {
                Some(symbol) => self.load_wide("%cutrace_start", Version { symbol, statement: None }),
                None => emit!(self.text, "mov.u64 %cutrace_start, 0;"),
            }
            emit!(self.text, "mad.lo.s64 %cutrace_start, %cutrace_start, {}, {};", stride.times, stride.constant);
            if space_name(group.space).is_some() {
                emit!(self.text, "cvt.u32.u64 %cutrace_w, %cutrace_start;\ncvt.s64.s32 %cutrace_start, %cutrace_w;");
            }
            emit!(self.text, "{COUNT_TURNS}\nmin.s32 {turns}, {turns}, %cutrace_w;");
        }
        emit!(self.text, "selp.s32 {turns}, 0, {turns}, %cutrace_out;");
    }

    fn test_window(&mut self, group: &Group) -> Option<()> {
        let (Bounds::Argument(pointer), (low, high)) = (group.bounds, group.span()) else { return None };
        let window =
            self.output.layout.window(Some(pointer).filter(|_| low < high && group.stride.is_none())?, low, high)?;
        self.load_wide("%cutrace_at", group.base);
        emit!(self.text, "ld.param.u64 %cutrace_x, [cutrace_launch+{window}];");
        emit!(self.text, "setp.lt.u64 %cutrace_out, %cutrace_at, %cutrace_x;");
        emit!(self.text, "ld.param.u64 %cutrace_x, [cutrace_launch+{}];", window.saturating_add(8));
        emit!(self.text, "setp.gt.or.u64 %cutrace_out, %cutrace_at, %cutrace_x, %cutrace_out;");
        Some(())
    }

    /// An offset from the start passes if it is below the number of places where the group fits.
    fn test_offset(&mut self, group: &Group) {
        let (low, high) = group.span();
        self.load_group(group);
        self.load_bounds_of(group);
        emit!(self.text, "sub.s64 %cutrace_at, %cutrace_at, %cutrace_start;");
        if let Some((Size::Computed { .. }, _)) = group.size {
            emit!(self.text, "cvt.u64.u32 %cutrace_x, %cutrace_size;");
        } else {
            emit!(self.text, "mov.u64 %cutrace_x, {};", high.saturating_sub(low));
        }
        if is_narrow(group) && group.size.is_none() && group.stride.is_none_or(|stride| stride == Stride::default()) {
            emit!(self.text, "cvt.u32.u64 %cutrace_w, %cutrace_length;");
            emit!(self.text, "sub.s32 %cutrace_w, %cutrace_w, {};", high.saturating_sub(low).saturating_sub(1));
            emit!(self.text, "max.s32 %cutrace_w, %cutrace_w, 0;");
            emit!(self.text, "setp.ge.u32 %cutrace_out, %cutrace_offset, %cutrace_w;");
        } else {
            emit!(self.text, "setp.lt.u64 %cutrace_out, %cutrace_length, %cutrace_x;");
            emit!(self.text, "sub.s64 %cutrace_x, %cutrace_length, %cutrace_x;");
            emit!(self.text, "setp.gt.or.u64 %cutrace_out, %cutrace_at, %cutrace_x, %cutrace_out;");
        }
    }

    pub fn and_conditions(&mut self, group: &Group, result: &str) {
        for condition in &group.conditions {
            match *condition {
                Condition::Predicate { register, is_negated } => {
                    let operation = if is_negated { "not" } else { "mov" };
                    emit!(self.text, "{operation}.pred %cutrace_p, {};", self.name_of(register));
                }
                Condition::NotZero(register) => {
                    emit!(self.text, "setp.ne.b32 %cutrace_p, {}, 0;", self.name_of(register))
                }
                Condition::LaneBelow(lanes) => {
                    emit!(self.text, "mov.u32 %cutrace_w, %laneid;\nsetp.lt.u32 %cutrace_p, %cutrace_w, {lanes};");
                }
            }
            emit!(self.text, "and.pred {result}, {result}, %cutrace_p;");
        }
    }

    fn load_wide(&mut self, target: &str, version: Version) {
        let is_narrow = self.function.symbols.register(version.symbol).is_some_and(|register| register.bytes < 8);
        let operation = if is_narrow { "cvt.u64.u32" } else { "mov.u64" };
        emit!(self.text, "{operation} {target}, {};", self.name_of(version));
    }

    /// Sets `%cutrace_at` to the group's first byte, on the scale of its bounds, and `%cutrace_size`.
    pub fn load_group(&mut self, group: &Group) {
        self.load_wide("%cutrace_at", group.base);
        if matches!(group.space, Space::Shared | Space::Local) {
            emit!(self.text, "cvt.u32.u64 %cutrace_offset, %cutrace_at;");
            emit!(self.text, "add.s32 %cutrace_offset, %cutrace_offset, {};", group.span().0 as i32);
        }
        match (group.bounds, space_name(group.space)) {
            (Bounds::Object(id), Some(_)) => {
                emit!(self.text, "mov.u32 %cutrace_w, {};", self.function.symbols.name(id));
                emit!(self.text, "sub.s32 %cutrace_offset, %cutrace_offset, %cutrace_w;");
            }
            (Bounds::AllShared, _) => {
                emit!(self.text, "and.b32 %cutrace_offset, %cutrace_offset, {SHARED_OFFSET_MASK};")
            }
            (_, Some(space)) => {
                emit!(
                    self.text,
                    "cvt.u64.u32 %cutrace_at, %cutrace_offset;\ncvta.{space}.u64 %cutrace_at, %cutrace_at;"
                );
            }
            (_, None) => emit!(self.text, "add.s64 %cutrace_at, %cutrace_at, {};", group.span().0),
        }
        if is_narrow(group) {
            emit!(self.text, "cvt.s64.s32 %cutrace_at, %cutrace_offset;");
        }
        match group.size {
            Some((Size::Computed { factor, rest, .. }, register)) => {
                emit!(self.text, "mad.lo.u32 %cutrace_size, {}, {factor}, {rest};", self.name_of(register));
            }
            Some((_, register)) => emit!(self.text, "mov.b32 %cutrace_size, {};", self.name_of(register)),
            None => emit!(self.text, "mov.u32 %cutrace_size, 0;"),
        }
    }

    pub fn load_bounds_of(&mut self, group: &Group) {
        self.load_bounds(Some(group.bounds));
        if is_narrow(group) {
            emit!(self.text, "mov.u64 %cutrace_start, 0;");
        }
    }

    /// Sets `%cutrace_start` to a generic address, `%cutrace_length` and `%cutrace_object`.
    pub fn load_bounds(&mut self, bounds: Option<Bounds>) {
        if bounds.and_then(|bounds| self.load_known_bounds(bounds)).is_none() {
            emit!(
                self.text,
                "mov.u64 %cutrace_start, 0;\nmov.u64 %cutrace_length, 0;\nmov.u32 %cutrace_object, {NO_OBJECT};"
            );
        }
    }

    fn load_known_bounds(&mut self, bounds: Bounds) -> Option<()> {
        match bounds {
            Bounds::Argument(pointer) => {
                let start = self.output.layout.bounds(pointer)?;
                emit!(self.text, "ld.param.u64 %cutrace_start, [cutrace_launch+{start}];");
                emit!(self.text, "ld.param.u64 %cutrace_length, [cutrace_launch+{}];", start.saturating_add(8));
                emit!(self.text, "ld.param.u32 %cutrace_object, [cutrace_launch+{}];", start.saturating_add(16));
            }
            Bounds::Passed(word) if !self.passed.contains(&word) => return None,
            Bounds::Passed(_) | Bounds::Cache(_) => {
                let name = registers_of(bounds)?;
                emit!(self.text, "mov.u64 %cutrace_start, {name}_start;\nmov.u64 %cutrace_length, {name}_length;");
                emit!(self.text, "mov.u32 %cutrace_object, {name}_object;");
            }
            Bounds::AllShared => {
                emit!(
                    self.text,
                    "cvt.u64.u32 %cutrace_length, %cutrace_shared_end;\nmov.u32 %cutrace_object, {FIRST_OBJECT};"
                );
            }
            Bounds::Object(id) => self.load_object(id)?,
        }
        Some(())
    }

    fn load_object(&mut self, id: SymbolId) -> Option<()> {
        let symbol = self.function.symbols.get(id)?;
        let variable = symbol.variable()?;
        let (region, name, bytes) = match variable.space {
            Space::Shared => (Region::Shared, variable.name, variable.bytes),
            Space::Local if variable.name.starts_with("__local_depot") => {
                (Region::Local, self.function.name, variable.bytes)
            }
            Space::Local => (Region::Local, variable.name, variable.bytes),
            _ => (Region::Variable, variable.name, self.output.variables.binding(variable.name)?.bytes),
        };
        emit!(self.text, "mov.u64 %cutrace_start, {};", symbol.name);
        if let Some(space) = space_name(variable.space) {
            emit!(self.text, "cvta.{space}.u64 %cutrace_start, %cutrace_start;");
        }
        if variable.is_dynamic() {
            emit!(self.text, "mov.u32 %cutrace_w, %dynamic_smem_size;\ncvt.u64.u32 %cutrace_length, %cutrace_w;");
        } else {
            emit!(self.text, "mov.u64 %cutrace_length, {bytes};");
        }
        let number = self.output.number_of(Object { region, name: name.to_owned(), is_dynamic: variable.is_dynamic() });
        emit!(self.text, "mov.u32 %cutrace_object, {number};");
        Some(())
    }
}

/// Whether it is tested as a 32-bit offset from its object's start.
fn is_narrow(group: &Group) -> bool {
    space_name(group.space).is_some() && matches!(group.bounds, Bounds::Object(_) | Bounds::AllShared)
}

/// For the spaces whose addresses differ from generic ones.
fn space_name(space: Space) -> Option<&'static str> {
    match space {
        Space::Shared => Some("shared"),
        Space::Local => Some("local"),
        _ => None,
    }
}

/// The stem of the names of the registers that hold some bounds, if they are kept in registers.
pub fn registers_of(bounds: Bounds) -> Option<String> {
    match bounds {
        Bounds::Passed(word) => Some(format!("%cutrace_passed{}_{}", word.parameter, word.offset)),
        Bounds::Cache(index) => Some(format!("%cutrace_cache{index}")),
        _ => None,
    }
}
