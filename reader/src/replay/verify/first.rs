//! Holds a finding's first occurrence against an event of its call.

use cutrace_format::event::Operation;
use cutrace_format::finding::{Bound, Detail, Finding, Kind, Object, Region};

use super::tally::Class;
use crate::replay::judge::Fault;
use crate::replay::{Event, Memory};
use crate::text::counted;

/// What an event makes of a finding, from the least to the most telling.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// The event is another access or call.
    NoSuchEvent,
    /// The event is the finding's, and the replayed memory says otherwise.
    Contradicted(String),
    /// The finding rests on what no event holds.
    Beyond,
    /// The block that it names is in the replayed memory, and the access does not fit it. The events
    /// alone do not tie the two together, as for a device address just outside its block.
    BlockAgrees,
    /// The events alone give the same fault.
    Derived,
}

/// The finding's object, if that is an allocation with its own bounds.
fn block_of(finding: &Finding) -> Option<&Object> {
    let is_allocation = |object: &&Object| !matches!(object.region, Region::Stack | Region::Global);
    finding.object.as_ref().filter(is_allocation).filter(|object| object.bound == Bound::Exact)
}

/// Whether events have to bear the finding out.
pub(super) fn is_about_blocks(finding: &Finding) -> bool {
    finding.kind != Kind::Overlap && block_of(finding).is_some()
}

pub(super) fn compare(finding: &Finding, event: Event, faults: &[Fault], memory: &Memory) -> Standing {
    let class = Class::of_finding(finding);
    let mut alike = faults.iter().filter(|fault| Class::of(fault.kind, fault.access) == class);
    if class == Some(Class::Overlap) {
        return match event {
            _ if alike.next().is_some() => Standing::Derived,
            Event::Host(event) if event.site.operation == Operation::Copy && finding.size == Some(event.size) => {
                Standing::Contradicted("the event's sides do not overlap".into())
            }
            _ => Standing::Beyond,
        };
    }
    let is_the_event = match class {
        Some(Class::Access(access)) => {
            let wanted = (access, finding.address, finding.size);
            event.touches().any(|touch| (touch.access, Some(touch.address), Some(touch.size)) == wanted)
        }
        _ => event.releases().is_some() && event.releases() == finding.address,
    };
    if !is_the_event {
        return Standing::NoSuchEvent;
    }
    let fault = alike.find(|fault| Some(fault.address) == finding.address);
    match (block_of(finding), fault) {
        (Some(object), _) => compare_block(finding, object, fault, memory),
        (None, Some(fault)) if class == Some(Class::Release) && is_same_release(finding, fault) => Standing::Derived,
        (None, _) if class == Some(Class::Release) => Standing::Contradicted(replayed(fault)),
        // A fortified size can be broken inside a block, so its repeats need not be faults to a replay.
        (None, _) => Standing::Beyond,
    }
}

fn compare_block(finding: &Finding, object: &Object, fault: Option<&Fault>, memory: &Memory) -> Standing {
    let Some(bounds) = memory.holding(object.start).map(|block| memory.buffer_of(block)) else {
        // A module's device variables and registered memory are allocated by no event.
        let is_unseen =
            object.region != Region::Heap && (object.allocated.is_empty() || memory.is_registered(object.start));
        // The library remembers some CUDA blocks after their release, and a replay does not.
        let is_released =
            object.region != Region::Heap && matches!(finding.kind, Kind::DoubleFree | Kind::UseAfterFree);
        let why = format!("the events leave no block at {:#x}", object.start);
        return if is_unseen || is_released { Standing::Beyond } else { Standing::Contradicted(why) };
    };
    if (bounds.start, bounds.size) != (object.start, object.size) {
        let [recorded, replayed] = [object.size, bounds.size].map(|size| counted(size, "byte"));
        let (start, replayed_start) = (object.start, bounds.start);
        let why = format!("its block of {recorded} at {start:#x} has {replayed} at {replayed_start:#x} in the replay");
        return Standing::Contradicted(why);
    }
    let agrees = match finding.address.zip(finding.size) {
        Some((address, size)) if Class::of_finding(finding) != Some(Class::Release) => {
            bounds.judge(address, size) == Some(finding.kind)
        }
        _ if fault.is_none() && is_about_alignment(finding) => true,
        _ => fault.is_some_and(|fault| is_same_release(finding, fault)),
    };
    match fault {
        _ if !agrees => Standing::Contradicted(replayed(fault)),
        Some(_) => Standing::Derived,
        None => Standing::BlockAgrees,
    }
}

/// No event holds the alignment that a block was allocated or released with.
fn is_about_alignment(finding: &Finding) -> bool {
    finding.details.iter().any(|detail| matches!(detail, Detail::AllocatedWith(origin) if origin.contains("alignment")))
}

fn is_same_release(finding: &Finding, fault: &Fault) -> bool {
    match (fault.kind, finding.kind) {
        // The library forgets a freed block when its span is given to another size, which no event tells.
        (Kind::DoubleFree, Kind::InvalidFree) => finding.offset() != Some(0),
        // The wrong form of delete misses the block by the array's element count.
        (Kind::InvalidFree, Kind::MismatchedFree) => matches!(finding.offset(), Some(-8 | -4 | 4 | 8 | 16)),
        (derived, recorded) => derived == recorded,
    }
}

fn replayed(fault: Option<&Fault>) -> String {
    fault.map_or("the call is valid in the replay".into(), |fault| format!("the replay finds {}", fault.kind.name()))
}
