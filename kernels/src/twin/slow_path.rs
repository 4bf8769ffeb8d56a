//! Hands the groups of a checkpoint to the judge.

use super::body::Writer;
use super::checks::registers_of;
use super::judge;
use super::output::{MemberRow, emit};
use super::plan::{Checkpoint, Group};

impl Writer<'_, '_> {
    pub fn slow_path(&mut self, checkpoint: &Checkpoint) {
        self.load_context(checkpoint.groups.iter().any(|group| registers_of(group.bounds).is_some()));
        for (field, register) in [(judge::TABLE, "table"), (judge::CLOCK, "clock"), (judge::TAGS, "tags")] {
            emit!(self.text, "st.local.u64 {field}, %cutrace_{register};");
        }
        // All go into the frame before the first call, so that none has to be kept in registers.
        for groups in checkpoint.groups.chunks(judge::MOST_GROUPS) {
            let slots: Vec<_> = groups.iter().zip((0..).map(judge::offset_of)).collect();
            slots.iter().for_each(|(group, slot)| self.store_group(group, *slot));
            for run in slots.chunk_by(|(one, _), (two, _)| (one.bounds, one.space) == (two.bounds, two.space)) {
                self.judge(run);
            }
        }
    }

    fn store_group(&mut self, group: &Group, slot: usize) {
        let (first, (low, _)) = (self.output.members.len(), group.span());
        self.output.members.extend(group.members.iter().zip(1..).map(|(member, number)| MemberRow {
            offset: member.offset.saturating_sub(low) as u32,
            size: if group.size.is_some() { 0 } else { member.size },
            slack: member.slack,
            site: member.site,
            is_last: number == group.members.len(),
        }));
        emit!(self.text, "mov.pred %cutrace_out, 1;");
        self.and_conditions(group, "%cutrace_out");
        self.load_group(group);
        emit!(self.text, "selp.b32 %cutrace_w, {first}, -1, %cutrace_out;");
        emit!(self.text, "st.local.u64 [cutrace_frame+{slot}], %cutrace_at;");
        emit!(self.text, "st.local.v2.u32 [cutrace_frame+{}], {{%cutrace_w, %cutrace_size}};", slot.saturating_add(8));
    }

    /// For groups that have the same bounds, each with its place in the frame.
    fn judge(&mut self, run: &[(&Group, usize)]) {
        let (Some((group, first)), Some((_, last))) = (run.first(), run.last()) else { return };
        self.load_bounds_of(group);
        emit!(self.text, "st.local.u64 {}, %cutrace_start;", judge::START);
        emit!(self.text, "st.local.u64 {}, %cutrace_length;", judge::LENGTH);
        emit!(self.text, "st.local.u32 {}, %cutrace_object;", judge::OBJECT);
        emit!(self.text, "st.local.v2.u32 {}, {{{first}, {}}};", judge::GROUPS, last.saturating_add(16));
        emit!(self.text, "{}", judge::CALL);
        if let Some(name) = registers_of(group.bounds) {
            emit!(self.text, "ld.local.u64 {name}_start, {};", judge::START);
            emit!(self.text, "ld.local.u64 {name}_length, {};", judge::LENGTH);
        }
        for (statement, slot) in run.iter().filter_map(|(group, slot)| Some((group.skips?, slot))) {
            emit!(self.text, "ld.local.u32 %cutrace_w, [cutrace_frame+{}];", slot.saturating_add(12));
            emit!(self.text, "setp.eq.or.s32 %cutrace_skip{statement}, %cutrace_w, -1, %cutrace_skip{statement};");
        }
    }
}
