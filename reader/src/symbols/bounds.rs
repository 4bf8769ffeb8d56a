//! Holds accesses against the bounds that only debug information knows. When in doubt, it says nothing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use cutrace_format::extension::is_interpreted;
use cutrace_format::finding::{Access, Bound, Detail, Finding, Kind, Object, Region};
use cutrace_format::record::{Extent, Frame, Place};

use super::Symbolizer;
use super::locals::{Base, Layout, Variable};
use super::x86::Code;
use crate::trace::{RecordedFinding, Trace};

/// Compilers pad an array on the stack to a multiple of this.
const STACK_ALIGNMENT: u64 = 16;
/// A finding and an extent may cut a deep stack at different frames.
const COMPARED_FRAMES: usize = 32;

/// Where an access starts, from each base whose value is known.
#[derive(Clone, Copy)]
struct Start {
    below_cfa: u64,
    above_sp: Option<i64>,
    from_fp: Option<i64>,
}

impl Start {
    /// How far into `variable` the access starts; negative if before it.
    fn within(self, variable: &Variable) -> Option<i128> {
        let from_base = match variable.base {
            Base::FrameAddress => -i128::from(self.below_cfa),
            Base::StackPointer => self.above_sp?.into(),
            Base::FramePointer => self.from_fp?.into(),
        };
        Some(from_base - i128::from(variable.offset))
    }
}

impl Layout {
    fn around(&self, start: Start) -> impl Iterator<Item = (&Variable, u64)> {
        let offset_in = move |variable| u64::try_from(start.within(variable)?).ok();
        self.variables
            .iter()
            .filter_map(move |variable| Some((variable, offset_in(variable).filter(|offset| *offset < variable.size)?)))
    }

    /// The live variable in which an access starts, and how far in.
    fn owner(&self, start: Start) -> Option<(&Variable, u64)> {
        self.around(start)
            .filter(|(variable, _)| variable.is_live)
            .max_by_key(|(variable, offset)| variable.size - offset)
    }

    /// The variable that an access certainly overruns.
    fn overrun(&self, start: Start, access: Access, size: u64) -> Option<(&Variable, u64)> {
        if self.around(start).any(|(variable, offset)| size <= variable.size - offset) {
            return None;
        }
        let (variable, offset) = self.owner(start)?;
        let leaves_frame = size > start.below_cfa;
        // Collectors and coroutines mark the stack's end with a small variable, and copy from there.
        if leaves_frame && access == Access::Read && (!variable.is_aggregate || variable.size == 1) {
            return None;
        }
        // A larger temporary may share the variable's memory, but then nothing else lies within its reach.
        let beyond = i128::from(variable.size - offset)..i128::from(size);
        let hits_neighbour =
            self.variables.iter().filter_map(|other| start.within(other)).any(|at| beyond.contains(&-at));
        let padded = variable.size.checked_next_multiple_of(STACK_ALIGNMENT)?;
        let ends_in_padding = variable.is_aggregate && size <= padded - offset;
        let is_certain = !self.is_optimised || leaves_frame || hits_neighbour || ends_in_padding;
        is_certain.then_some((variable, offset))
    }
}

/// An object that `address` lies `offset` bytes into.
fn object(region: Region, name: &[u8], size: u64, address: u64, offset: u64) -> Object {
    let name = (!name.is_empty()).then(|| name.into());
    Object { region, start: address.wrapping_sub(offset), size, name, ..Object::default() }
}

impl Symbolizer {
    /// A trace's findings: the library's, with their variables named, and those that only debug information shows.
    pub fn findings(&self, trace: &Trace) -> Vec<RecordedFinding> {
        if let Some(stored) = self.stored_findings.get(&trace.id()) {
            return stored.clone();
        }
        let mut findings = trace.records().findings.clone();
        let mut longest = HashMap::new();
        for (order, extent) in trace.records().extents.iter().enumerate() {
            let kept =
                longest.entry((extent.call, extent.access, extent.place, extent.stack)).or_insert((order, extent));
            if extent.size > kept.1.size {
                kept.1 = extent;
            }
        }
        let extents: BTreeMap<_, _> = longest.into_values().collect();
        let mut overruns: Vec<_> = extents.values().filter_map(|extent| self.overrun(trace, extent)).collect();
        let strays = findings.iter().map(|recorded| &recorded.finding).filter(|finding| finding.kind != Kind::Overlap);
        let reported: HashSet<_> = strays.map(access_key).collect();
        overruns.retain(|overrun| !reported.contains(&access_key(overrun)));
        for RecordedFinding { finding, .. } in &mut findings {
            finding.object = self.variable_of(trace, finding).or(finding.object.take());
        }
        findings.extend(overruns.into_iter().map(|finding| RecordedFinding { finding, count: 1 }));
        findings.iter_mut().for_each(|recorded| self.restore_tail_calls(trace, &mut recorded.finding));
        findings.sort_by_key(|recorded| recorded.finding.micros);
        findings
    }

    fn layout(&self, trace: &Trace, frame: Frame) -> Option<Arc<Layout>> {
        self.image_of(trace, frame)?.layout(frame.address)
    }

    fn frame_of(&self, trace: &Trace, extent: &Extent) -> Option<(Arc<Layout>, Start)> {
        let Place::Local { depth, below_cfa, above_sp, from_fp } = extent.place else { return None };
        let layout = self.layout(trace, native_frame(trace.frames(extent.stack), depth)?)?;
        Some((layout, Start { below_cfa, above_sp: above_sp.try_into().ok(), from_fp: Some(from_fp) }))
    }

    /// The size of the local variable in which an extent starts, and how far into it that is.
    pub(crate) fn local_of(&self, trace: &Trace, extent: &Extent) -> Option<(u64, u64)> {
        let (layout, start) = self.frame_of(trace, extent)?;
        layout.owner(start).map(|(variable, offset)| (variable.size, offset))
    }

    fn overrun(&self, trace: &Trace, extent: &Extent) -> Option<Finding> {
        // An extent has no absolute address, so its object starts at 0.
        let (object, offset) = match extent.place {
            Place::Local { .. } => {
                let (layout, start) = self.frame_of(trace, extent)?;
                let (variable, offset) = layout.overrun(start, extent.access, extent.size)?;
                (object(Region::Stack, variable.name.as_bytes(), variable.size, offset, offset), offset)
            }
            Place::Global { module, address } => {
                let image = Some(self.image(trace.module(module)?)).filter(|image| image.has_debug_file())?;
                let symbols = || image.symbols().at(address);
                // A symbol without a size starts a whole section, which may be cleared or copied as one.
                let excuses = |symbol: &super::elf::Symbol| match symbol.size {
                    0 => symbol.name.ends_with(b"_start") || symbol.name.starts_with(b"__start_"),
                    size => extent.size <= size - (address - symbol.start),
                };
                if symbols().any(excuses) {
                    return None;
                }
                let symbol = symbols().find(|symbol| symbol.is_data && symbol.size > 0)?;
                let offset = address - symbol.start;
                (object(Region::Global, &symbol.name, symbol.size, offset, offset), offset)
            }
        };
        Some(Finding {
            kind: Kind::Overflow,
            access: Some(extent.access),
            call: Some(trace.call_name(extent.call).into()),
            address: Some(offset),
            size: Some(extent.size),
            object: Some(object),
            stack: trace.frames(extent.stack).collect(),
            details: extent.text.iter().cloned().map(Detail::Text).collect(),
            thread: extent.thread,
            micros: extent.micros,
            ..Finding::default()
        })
    }

    /// The variable behind a stack buffer that the library knew only by its frame or its fortified size.
    fn variable_of(&self, trace: &Trace, finding: &Finding) -> Option<Object> {
        let known = finding.object.as_ref().filter(|object| object.region == Region::Stack)?;
        let named = |variable: &Variable, offset| {
            object(Region::Stack, variable.name.as_bytes(), variable.size, known.start, offset)
        };
        match known.bound {
            Bound::Frame { depth, below_cfa } => {
                let frame = native_frame(finding.stack.iter().copied(), depth)?;
                let layout = self.layout(trace, frame)?;
                let rule = self.image_of(trace, frame)?.frame_address_rule(frame.address);
                let from = |base| {
                    let (_, offset) = rule.filter(|(counted_from, _)| *counted_from == base)?;
                    offset.checked_sub_unsigned(below_cfa)
                };
                let realigned = || {
                    let image = self.image_of(trace, frame).filter(|_| rule.is_none())?;
                    let code = Code::around(image.binary()?, frame.address.saturating_sub(1))?;
                    known.start.checked_signed_diff(code.realigned_frame_pointer(known.start.checked_add(below_cfa)?)?)
                };
                let from_fp = from(Base::FramePointer).or_else(realigned);
                let start = Start { below_cfa, above_sp: from(Base::StackPointer), from_fp };
                let (variable, offset) = layout.owner(start)?;
                let fits_frame = variable.size - offset <= known.size;
                fits_frame.then(|| named(variable, offset))
            }
            // The compiler knew the size, so the variable is the caller's. With no address to go by, it is
            // certain only if no other has room for that size.
            Bound::Fortify => {
                let layout = self.layout(trace, *finding.stack.first()?)?;
                let mut roomy = layout.variables.iter().filter(|each| each.is_aggregate && each.size >= known.size);
                let variable = roomy.next().filter(|first| first.is_live && first.size == known.size)?;
                let is_only_one = roomy.all(|other| other.name == variable.name);
                is_only_one.then(|| named(variable, 0))
            }
            Bound::Exact | Bound::Unknown => None,
        }
    }
}

fn native_frame(stack: impl Iterator<Item = Frame>, depth: u32) -> Option<Frame> {
    stack.filter(|frame| !is_interpreted(*frame)).nth(depth as usize)
}

/// Equal for a finding of the library's and an extent that shows the same access.
fn access_key(finding: &Finding) -> (Option<String>, Option<Access>, Option<Region>, Vec<Frame>) {
    let region = finding.object.as_ref().map(|object| object.region);
    (finding.call.clone(), finding.access, region, finding.stack.iter().copied().take(COMPARED_FRAMES).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(name: &str, below_cfa: i64, size: u64, is_live: bool) -> Variable {
        Variable { name: name.into(), base: Base::FrameAddress, offset: -below_cfa, size, is_aggregate: true, is_live }
    }

    fn accused(variables: &[Variable], access: Access, size: u64) -> Option<String> {
        let layout = Layout { variables: variables.to_vec(), is_optimised: true };
        let start = Start { below_cfa: 200, above_sp: None, from_fp: None };
        layout.overrun(start, access, size).map(|(variable, _)| variable.name.clone())
    }

    #[test]
    fn any_variable_that_holds_the_access_excuses_it() {
        let variables =
            [array("small", 200, 10, true), array("other scope", 200, 64, false), array("next", 136, 8, true)];
        assert_eq!(accused(&variables, Access::Write, 64), None);
        assert_eq!(accused(&variables, Access::Write, 65).unwrap(), "small");
        assert_eq!(accused(&variables[1..], Access::Write, 65), None);
    }

    #[test]
    fn unexplained_room_may_be_a_temporary() {
        let variables = [array("small", 200, 10, true), array("next", 136, 8, true)];
        let verdicts = [10, 11, 16, 17, 64, 65].map(|size| accused(&variables, Access::Write, size).is_some());
        assert_eq!(verdicts, [false, true, true, false, false, true]);
    }

    #[test]
    fn a_stack_marker_is_no_buffer() {
        let marker = Variable { is_aggregate: false, ..array("marker", 200, 4, true) };
        assert_eq!(accused(&[marker], Access::Read, 900), None);
        assert_eq!(accused(&[array("line", 200, 32, true)], Access::Read, 900).unwrap(), "line");
    }
}
