//! The ways to run a case. Each must reach the same verdict.

use std::process::Command;

use super::case::{Case, Device};
use super::verdict;
use crate::support::needs::{self, Need};
use crate::support::{CUTRACE, FINDINGS_STATUS, Scratch, TRACES, finish, on_overlayfs, under_gvisor};

/// gVisor is slow to start, so it gets the founding cases and those that need what it lacks, if its limit on
/// guarded blocks allows.
fn is_for_gvisor(case: &Case) -> bool {
    let name = case.file_name();
    case.folder_name() == "founding"
        || name.starts_with("guarded-") && !name.contains("among-many")
        || name.contains("without-handlers")
        || std::env::var_os("CUTRACE_TEST_ALL_UNDER_GVISOR").is_some()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// Through the command.
    Run,
    /// With `LD_PRELOAD` and variables alone.
    Preload,
    /// On the library's path for processors without AVX2.
    General,
    Overlayfs,
    Gvisor,
}

impl Way {
    pub const ALL: [Self; 5] = [Self::Run, Self::Preload, Self::General, Self::Overlayfs, Self::Gvisor];

    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Preload => "preload",
            Self::General => "general",
            Self::Overlayfs => "overlayfs",
            Self::Gvisor => "gvisor",
        }
    }

    pub fn suits(self, case: &Case) -> bool {
        let is_host = case.device == Device::None;
        match self {
            Self::Run => true,
            // A hunt takes many runs, and all of them the general path.
            _ if case.subcommand() != "run" => false,
            Self::Preload => true,
            Self::General if case.is_32_bit => ["founding", "i386"].contains(&case.folder_name()),
            // gVisor runs no 32-bit program.
            Self::Overlayfs | Self::Gvisor if case.is_32_bit => false,
            Self::General | Self::Overlayfs => is_host,
            Self::Gvisor => is_host && is_for_gvisor(case),
        }
    }

    pub fn need(self) -> Need {
        match self {
            Self::Run | Self::Preload | Self::General => Ok(()),
            Self::Overlayfs => needs::overlayfs(),
            Self::Gvisor => needs::gvisor(),
        }
    }

    fn command(self, case: &Case, scratch: &Scratch) -> Command {
        let (options, program) = (case.words("options"), case.program());
        let words = [&[CUTRACE, case.subcommand(), "-o", TRACES][..], &options, &["--"], &program].concat();
        let mut command = case.with_driver(scratch.command(&words));
        match self {
            Self::Run => command,
            Self::Preload => case.with_driver(scratch.preload_command(&options, &program)),
            Self::General => {
                command.env("GLIBC_TUNABLES", "glibc.cpu.hwcaps=-AVX2");
                command
            }
            Self::Overlayfs => on_overlayfs(scratch, command),
            Self::Gvisor => under_gvisor(scratch, command),
        }
    }

    pub fn check(self, case: &Case) {
        assert!(!case.header("expect").is_empty(), "the case has no `expect:` line");
        let scratch = case.scratch();
        let mut traced = finish(&mut self.command(case, &scratch));
        let bits = if case.is_32_bit { "-32" } else { "" };
        scratch.keep_traces(&format!("{}-{}-{}{bits}", case.folder_name(), case.file_name(), self.name()));
        if case.is_clean() {
            traced = traced.exits(0);
            let bare_stdout = case.bare_stdout();
            // A hunt runs the program many times.
            if case.subcommand() == "run" {
                assert_eq!(traced.stdout, bare_stdout);
            }
        } else if self != Self::Preload {
            traced = traced.exits(FINDINGS_STATUS);
        }
        for text in case.header("prints") {
            assert!(traced.stdout.contains(text), "it did not print {text:?}: {traced:?}");
        }
        verdict::check(case, &scratch, &traced);
    }
}
