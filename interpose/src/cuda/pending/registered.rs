//! Heap blocks that the program has pinned with `cuMemHostRegister`, and frees under the device's hands.
//!
//! Other heap memory is safe: the driver copies it aside before the call returns.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use cutrace_format::StackId;
use cutrace_format::event::CudaAction;
use cutrace_format::finding::{Access, Detection, Finding, Object};

use super::QueuedAccess;
use crate::cuda::host::{frames, watch_host_block};
use crate::cuda::site::Site;
use crate::cuda::state::{self, State};
use crate::cuda::types::{Handle, SUCCESS, Status};
use crate::cuda::zones::checker::DeviceChecker;
use crate::cuda::zones::history::IssuedLaunch;
use crate::cuda::zones::service::PATIENCE;
use crate::cuda::zones::{blame, setup};
use crate::sys::memory::read_available;

const MOST_OVERTAKEN_LAUNCHES: usize = 64;
/// How much of a download's end is watched for change.
const WATCHED_BYTES: u64 = 256;

static HAS_REGISTERED: AtomicBool = AtomicBool::new(false);

struct Registration {
    size: u64,
    context: Handle,
    last_launch: Option<GivenLaunch>,
}

/// A launch that was given an address in registered memory.
struct GivenLaunch {
    address: u64,
    context: Handle,
    launch: IssuedLaunch,
}

/// A launch that was not known to have ended when its block was freed.
struct OvertakenLaunch {
    block: u64,
    free: StackId,
    launch: IssuedLaunch,
}

pub struct Registered {
    ranges: BTreeMap<u64, Registration>,
    overtaken: VecDeque<OvertakenLaunch>,
}

impl Registered {
    pub const fn new() -> Self {
        Self { ranges: BTreeMap::new(), overtaken: VecDeque::new() }
    }

    fn holding(&mut self, address: u64) -> Option<&mut Registration> {
        let (start, registration) = self.ranges.range_mut(..=address).next_back()?;
        (address - start < registration.size).then_some(registration)
    }

    /// Whether one registration has all the bytes. Otherwise the driver may take them for pageable.
    pub fn contains(&self, address: u64, extent: u64) -> bool {
        let holder = self.ranges.range(..=address).next_back();
        holder.is_some_and(|(start, registration)| (address - start).saturating_add(extent) <= registration.size)
    }

    pub fn note_launch(&mut self, words: impl Iterator<Item = u64>, context: Handle, launch: &IssuedLaunch) {
        if self.ranges.is_empty() {
            return;
        }
        for address in words {
            if let Some(registration) = self.holding(address) {
                let launch = IssuedLaunch { kernel: launch.kernel.clone(), arguments: None, ..*launch };
                registration.last_launch = Some(GivenLaunch { address, context, launch });
            }
        }
    }

    /// A context's registrations end with it.
    pub fn forget_context(&mut self, context: Handle) {
        self.ranges.retain(|_, registration| registration.context != context);
        for registration in self.ranges.values_mut() {
            registration.last_launch.take_if(|given| given.context == context);
        }
    }
}

pub fn register(site: Site, address: u64, size: u64, status: Status) -> Status {
    if status == SUCCESS {
        let context = setup::current().unwrap_or(0);
        state::with(|state| state.registered.ranges.insert(address, Registration { size, context, last_launch: None }));
        HAS_REGISTERED.store(true, Relaxed);
        // A range that was rounded to whole pages may start in the block before.
        [address, address + size / 2].into_iter().for_each(watch_host_block);
    }
    site.log(0, status, CudaAction::Register { address, size });
    status
}

pub fn unregister(site: Site, address: u64, status: Status) -> Status {
    if status == SUCCESS {
        state::with(|state| state.registered.ranges.remove(&address));
    }
    site.log(0, status, CudaAction::Unregister { address });
    status
}

/// The finding for a copy that this free of a heap block overtakes.
pub fn check_free(block: Range<u64>, free: StackId, describe: &dyn Fn() -> Object) -> Option<Finding> {
    if !HAS_REGISTERED.load(Relaxed) {
        return None;
    }
    let accesses = state::with(|state| {
        note_overtaken_launches(state, block.clone(), free);
        let mut all = Vec::new();
        for context in &mut state.contexts {
            let accesses = context.pending.take_accesses(block.clone(), &context.checker);
            all.extend(accesses.into_iter().map(|queued| (queued, context.checker.clone())));
        }
        Some(all)
    })?;
    let unbegun = accesses.iter().find(|(queued, checker)| !queued.proof.is_reached(checker));
    let (overtaken, _) = unbegun.or_else(|| accesses.iter().find(|(queued, checker)| is_arriving(queued, checker)))?;
    Some(overtaken.finding(describe(), free))
}

/// Whether the last bytes of a download that has begun are still to come. It ends by itself, so this can wait.
fn is_arriving(queued: &QueuedAccess, checker: &DeviceChecker) -> bool {
    let Some(end) = queued.end.filter(|_| queued.access == Access::Write) else { return false };
    let start = queued.address + queued.extent - WATCHED_BYTES;
    let last_bytes = || read_available(start as usize, WATCHED_BYTES as usize);
    let (at_the_free, began) = (last_bytes(), Instant::now());
    while !end.is_reached(checker) && began.elapsed() < PATIENCE {
        std::thread::yield_now();
    }
    last_bytes() != at_the_free
}

fn note_overtaken_launches(state: &mut State, block: Range<u64>, free: StackId) {
    let Registered { ranges, overtaken } = &mut state.registered;
    let from_the_end = ranges.range_mut(..block.end).rev();
    for (_, registration) in from_the_end.take_while(|(start, registration)| **start + registration.size > block.start)
    {
        let Some(given) = registration.last_launch.take_if(|given| block.contains(&given.address)) else { continue };
        let context = state.contexts.iter().find(|context| context.handle == given.context);
        if context.is_some_and(|context| !context.has_passed(given.launch.point())) {
            overtaken.truncate(MOST_OVERTAKEN_LAUNCHES - 1);
            overtaken.push_front(OvertakenLaunch { block: block.start, free, launch: given.launch });
        }
    }
}

/// Names the launch in a finding about damage to a freed heap block, if the free overtook one.
pub fn name_launch(finding: &mut Finding) -> Option<()> {
    let object = finding.object.as_ref().filter(|_| HAS_REGISTERED.load(Relaxed))?;
    let is_the_free = |each: &OvertakenLaunch| each.block == object.start && frames(each.free) == object.freed;
    let overtaken = state::with(|state| {
        let index = state.registered.overtaken.iter().position(is_the_free)?;
        state.registered.overtaken.remove(index)
    })?;
    finding.detection = Detection::Device;
    blame::accuse(finding, &[&overtaken.launch]).map(drop)
}
