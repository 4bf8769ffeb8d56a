//! The slow path of every check: a device function, and the tables that it reads.

use super::output::{Member, Output, emit};

const BODY: &str = include_str!("judge.ptx");

/// Leaves new bounds in `%cutrace_start` and `%cutrace_length`, and in `%cutrace_w` whether a member is stray.
pub const CALL: &str = "\
{
.param .align 8 .b8 cutrace_verdict[24];
call (cutrace_verdict), cutrace_judge, (%cutrace_table, %cutrace_clock, %cutrace_tags, %cutrace_at, \
%cutrace_start, %cutrace_length, %cutrace_object, %cutrace_member, %cutrace_size);
ld.param.b64 %cutrace_start, [cutrace_verdict];
ld.param.b64 %cutrace_length, [cutrace_verdict+8];
ld.param.b32 %cutrace_w, [cutrace_verdict+16];
}";

pub fn define(text: &mut String, output: &Output) {
    if output.members.is_empty() {
        return;
    }
    let row =
        |member: &Member| format!("{},{},{},{}", member.offset, member.size, member.site, u8::from(member.is_last));
    let rows: Vec<_> = output.members.iter().map(row).collect();
    emit!(text, ".global .align 16 .u32 cutrace_members[] = {{{}}};", rows.join(",\n"));
    emit!(text, ".global .align 8 .u64 cutrace_claims[{}];", output.sites.len());
    emit!(text, "{BODY}");
}
