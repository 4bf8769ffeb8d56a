//! The rule for when two findings are one bug.

use std::collections::BTreeSet;

use cutrace_format::finding::{Access, Kind};

use super::{Finding, Object, origin};
use crate::symbols::{Location, native_index, python_site};
use crate::text::file_name;

/// Whoever lost a block may be further up than its owner, so this many callers tell leaks apart.
const LEAK_CALLERS: usize = 6;

/// Equal for one line of source in any build, or without source for one address in any run.
pub(super) fn position(location: &Location) -> String {
    let function = location.function.as_deref().unwrap_or("?");
    match (&location.file, location.line, &location.module) {
        (Some(file), Some(line), _) => format!("{function} {}:{line}", file_name(file)),
        (_, _, Some(_)) => format!("{function} {}", location.module_offset()),
        (_, _, None) => format!("{function} generated code"),
    }
}

impl Finding {
    /// Equal for findings that are one bug, in any process and any run of the same source.
    pub fn identity(&self) -> String {
        self.identity_by(position)
    }

    /// The site. Under Python also the script's line, and the framework's function that it has led to.
    fn telling_frames(&self) -> Vec<&Location> {
        let stack = self.main_stack();
        let mut frames = Vec::from_iter(self.site());
        if let Some(line) = python_site(stack) {
            let native = native_index(stack).map(|index| &stack[index]);
            let is_the_call = !self.is_known_by_allocation() && self.kernel.is_none();
            frames.push(line);
            frames.extend(native.filter(|frame| is_the_call && frame.framework().is_some()));
            frames.dedup();
        }
        frames
    }

    /// The same as [`identity`](Self::identity), with frames told apart as `describe` does.
    pub(super) fn identity_by(&self, describe: fn(&Location) -> String) -> String {
        let site: Vec<_> = match self.kind {
            Kind::Leak => {
                let callers = origin::callers(self.allocation()).into_iter().take(LEAK_CALLERS);
                callers.map(|index| describe(&self.allocation()[index])).collect()
            }
            // Where in the cycle the stack ran out is chance.
            _ if !self.cycle.is_empty() => BTreeSet::from_iter(self.cycle_names()).into_iter().collect(),
            _ => self.telling_frames().into_iter().map(describe).collect(),
        };
        let object = self.object.as_ref();
        let parts = [
            Some(self.kind_name()),
            self.access.map(Access::name),
            self.faulty_call(),
            self.kernel.as_deref(),
            self.signal.as_deref(),
            object.map(Object::region_name),
            object.and_then(|object| object.name.as_deref()),
        ];
        let origin: Vec<_> = self.origin().map(describe).collect();
        format!("{}|{}|{}", parts.map(Option::unwrap_or_default).join("|"), site.join("<"), origin.join("<"))
    }
}
