//! Moves a command into a container's surroundings. What it leaves in its scratch folder is there afterwards,
//! so the usual functions read its traces:
//!
//! ```text
//! finish(&mut on_overlayfs(&scratch, scratch.run_command(&[], &["./app"]))).exits(FINDINGS_STATUS);
//! let report = scratch.report();
//! ```

use std::ffi::OsString;
use std::process::Command;
use std::sync::LazyLock;

use super::{Scratch, finish, needs, works};

tests![an_overlay_is_one if needs::overlayfs(), a_sandbox_is_one if needs::gvisor()];

/// The scratch folder is both the overlay's upper layer and its mount point. The kernel leaves a folder without
/// permissions in the work folder, so the script opens that for whoever removes it.
const MOUNT_OVERLAY: &str = r#"mkdir "$0/lower" "$0/work" &&
    mount -t overlay overlay -o "lowerdir=$0/lower,upperdir=$PWD,workdir=$0/work" "$PWD" &&
    chmod u+rwx "$0/work/work" && cd "$PWD" && exec "$@""#;

/// The command with the whole scratch folder on overlayfs, as in a Docker container. The mount is its own, so
/// commands that must share it go into one `sh -c`. Guard the test with [`super::needs::overlayfs`].
pub fn on_overlayfs(scratch: &Scratch, command: Command) -> Command {
    /// A user namespace takes no privilege. Where those are off, root can still mount.
    static UNSHARE: LazyLock<&[&str]> = LazyLock::new(|| {
        let as_anyone = &["unshare", "--map-root-user", "--mount"];
        if works(&[&as_anyone[..], &["true"]].concat()) { as_anyone } else { &["unshare", "--mount"] }
    });
    // An overlay cannot be another's upper layer, and need not be.
    if rustix::fs::statfs(scratch.path(".")).unwrap().f_type == libc::OVERLAYFS_SUPER_MAGIC {
        return command;
    }
    let layers = scratch.folder_aside();
    inside(scratch, &[*UNSHARE, &["sh", "-c", MOUNT_OVERLAY, &layers]].concat(), &command)
}

/// The command in a gVisor sandbox without a network. A death by signal comes back as the status 128 + its
/// number. Guard the test with [`super::needs::gvisor`].
pub fn under_gvisor(scratch: &Scratch, command: Command) -> Command {
    let state = scratch.folder_aside();
    let runsc = ["runsc", "--rootless", "--network=none", "--ignore-cgroups", "--root", &state];
    inside(scratch, &[&runsc[..], &["do", "--force-overlay=false"]].concat(), &command)
}

/// Has `launcher` start `command`. The command's variables, such as `LD_PRELOAD`, do not reach the launcher.
pub fn inside(scratch: &Scratch, launcher: &[&str], command: &Command) -> Command {
    let mut outer = scratch.command(launcher);
    outer.arg("env");
    if let Some(folder) = command.get_current_dir() {
        outer.arg("--chdir").arg(folder);
    }
    let mut assignments = Vec::new();
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => assignments.push(OsString::from_iter([name, "=".as_ref(), value])),
            None => _ = outer.arg("--unset").arg(name),
        }
    }
    outer.args(assignments).arg(command.get_program()).args(command.get_args());
    outer
}

/// Runs `look`, which prints where it is, and checks that variables, output, files and the status get through.
fn look_around(place: fn(&Scratch, Command) -> Command, look: &str) -> String {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["sh", "-c", &format!("echo $WORD; {look}; echo kept > file; exit 7")]);
    command.env("WORD", "first");
    let done = finish(&mut place(&scratch, command)).exits(7);
    assert_eq!(std::fs::read(scratch.path("file")).unwrap(), b"kept\n");
    done.stdout.strip_prefix("first\n").unwrap_or_else(|| panic!("{done:?}")).into()
}

fn an_overlay_is_one() {
    assert_eq!(look_around(on_overlayfs, "stat --file-system --format %T ."), "overlayfs\n");
}

fn a_sandbox_is_one() {
    assert!(look_around(under_gvisor, "dmesg").contains("Starting gVisor"));
}
