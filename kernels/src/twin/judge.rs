//! The slow path of every check: a device function, and the tables that it reads.

use super::output::{MemberRow, Output, emit};

const BODY: &str = include_str!("judge.ptx");

pub const CALL: &str = "mov.u32 %cutrace_w, cutrace_frame;\ncall cutrace_judge, (%cutrace_w);";
/// The fields of the judge's frame. judge.ptx has the same offsets.
pub const TABLE: &str = "[cutrace_frame]";
pub const CLOCK: &str = "[cutrace_frame+8]";
pub const TAGS: &str = "[cutrace_frame+16]";
pub const START: &str = "[cutrace_frame+32]";
pub const LENGTH: &str = "[cutrace_frame+40]";
pub const OBJECT: &str = "[cutrace_frame+48]";
pub const GROUPS: &str = "[cutrace_frame+96]";
pub const MOST_GROUPS: usize = 32;

/// Where a group stands in the frame.
pub fn offset_of(group: usize) -> usize {
    group.saturating_mul(16).saturating_add(112)
}

pub fn define(text: &mut String, output: &Output) {
    if output.members.is_empty() {
        return;
    }
    let row = |row: &MemberRow| {
        format!("{},{},{},{}", row.offset, row.size, row.site, row.slack << 1 | u32::from(row.is_last))
    };
    let rows: Vec<_> = output.members.iter().map(row).collect();
    emit!(text, ".global .align 16 .u32 cutrace_members[] = {{{}}};", rows.join(",\n"));
    emit!(text, ".global .align 8 .u64 cutrace_claims[{}];", output.sites.len());
    emit!(text, "{BODY}");
}
