//! Forked children that have no trace to be asked through: they have called no hook, or were expected to exec.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

/// A child that is about to exec has done so by then.
const TIME_TO_EXEC: Duration = Duration::from_millis(200);

/// The children of these processes that run under the library, and write no trace of their own.
pub fn children_without_trace(parents: &[u32]) -> Vec<u32> {
    let entries = Path::new("/proc").read_dir().into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_wanted = |child: &u32| match parent_of(*child) {
        Some(parent) => parents.contains(&parent) && lacks_trace(*child, parent),
        None => false,
    };
    let mut children: Vec<u32> = pids.filter(is_wanted).collect();
    if !children.is_empty() {
        std::thread::sleep(TIME_TO_EXEC);
        children.retain(is_wanted);
    }
    children
}

fn text_of(pid: u32, file: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
}

fn parent_of(pid: u32) -> Option<u32> {
    text_of(pid, "status").lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

/// A child keeps its parent's trace mapped.
fn lacks_trace(child: u32, parent: u32) -> bool {
    let (own, parents) = (text_of(child, "maps"), text_of(parent, "maps"));
    own.contains("/libcutrace.so") && traces_in(&own).is_subset(&traces_in(&parents))
}

fn traces_in(maps: &str) -> BTreeSet<&str> {
    let names = maps.lines().filter_map(|line| line.rsplit('/').next());
    names.filter(|name| name.trim_end_matches(" (deleted)").ends_with(".cutrace")).collect()
}
