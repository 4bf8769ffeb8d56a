//! The places that make calls, and which of them an event comes from.

use std::num::NonZeroU32;

use cutrace_format::event::{HostEvent, Operation};
use cutrace_format::record::Frame;
use cutrace_format::{CallId, StackId};
use foldhash::HashMap;

use super::by_stack::ByStack;
use super::call_size::{OpenCall, SizeRule};
use super::near_miss::is_unbounded;
use super::{Histogram, Margin};
use crate::replay::Event;
use crate::trace::Trace;

/// The calls of one function from one place.
#[non_exhaustive]
pub struct SiteProfile<'a> {
    /// The hooked function.
    pub call: &'a str,
    /// The place: one frame for a libc call, and for a CUDA call the whole stack, whose innermost
    /// frames are the runtime's.
    pub frames: Vec<Frame>,
    /// The calls by size.
    pub sizes: Histogram,
    /// For an unbounded string call that wrote into blocks.
    pub margin: Option<Margin>,
    pub(super) is_unbounded: bool,
    call_id: CallId,
    rule: SizeRule,
    /// The latest call that began with a read or a write, which is not in `sizes` yet.
    open: Option<OpenCall>,
}

impl SiteProfile<'_> {
    pub(super) fn has_sizes(&self) -> bool {
        self.rule != SizeRule::Unknown
    }

    #[inline]
    fn close(&mut self, call: OpenCall) {
        if self.has_sizes() { self.sizes.count(call.size) } else { self.sizes.count_unsized() }
    }
}

/// An index into [`Sites::all`], counted from 1.
type SiteNumber = NonZeroU32;

fn index_of(number: SiteNumber) -> usize {
    number.get() as usize - 1
}

/// The frames that tell a call's sites apart.
#[derive(PartialEq, Eq, Hash)]
enum SiteFrames {
    Innermost(Option<Frame>),
    Whole(Vec<Frame>),
}

pub(super) struct Sites<'a> {
    trace: &'a Trace,
    all: Vec<SiteProfile<'a>>,
    /// The site of each stack's latest call. Many stacks share one innermost frame.
    latest: ByStack<Option<SiteNumber>>,
    numbers: HashMap<(CallId, SiteFrames), SiteNumber>,
    /// The open calls whose site another stream has used since, by site and stream.
    set_aside: HashMap<(SiteNumber, u32), OpenCall>,
}

impl<'a> Sites<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let latest = ByStack::new(trace.dense_stacks());
        Self { trace, all: Vec::new(), latest, numbers: HashMap::default(), set_aside: HashMap::default() }
    }

    /// Counts an event that has a size, and returns its site.
    #[inline(always)]
    pub fn count(&mut self, stream: u32, event: Event, size: u64) -> &mut SiteProfile<'a> {
        let number = match *self.latest.entry(event.stack()) {
            Some(number) if self.all[index_of(number)].call_id == event.call() => number,
            _ => self.find(event.call(), event.stack(), matches!(event, Event::Host(_))),
        };
        match event {
            Event::Host(access) if matches!(access.site.operation, Operation::Read | Operation::Write) => {
                self.count_access(number, stream, access);
            }
            _ if event.continues() => {}
            _ => self.all[index_of(number)].sizes.count(size),
        }
        &mut self.all[index_of(number)]
    }

    #[inline(always)]
    fn count_access(&mut self, number: SiteNumber, stream: u32, access: &HostEvent) {
        if self.all[index_of(number)].open.is_none_or(|open| open.stream != stream) {
            self.switch_stream(number, stream);
        }
        let site = &mut self.all[index_of(number)];
        if access.site.continues {
            if let Some(open) = &mut site.open {
                open.add(site.rule, access);
            }
        } else if let Some(earlier) = site.open.replace(OpenCall::new(stream, site.rule, access)) {
            site.close(earlier);
        }
    }

    #[inline(never)]
    fn switch_stream(&mut self, number: SiteNumber, stream: u32) {
        let site = &mut self.all[index_of(number)];
        if let Some(others) = site.open {
            self.set_aside.insert((number, others.stream), others);
        }
        site.open = self.set_aside.remove(&(number, stream));
    }

    #[inline(never)]
    fn find(&mut self, call_id: CallId, stack: StackId, is_host: bool) -> SiteNumber {
        let frames = || self.trace.frames(stack).take(if is_host { 1 } else { usize::MAX });
        let key = if is_host { SiteFrames::Innermost(frames().next()) } else { SiteFrames::Whole(frames().collect()) };
        let number = *self.numbers.entry((call_id, key)).or_insert_with(|| {
            let call = self.trace.call_name(call_id);
            let number = SiteNumber::MIN.saturating_add(self.all.len() as u32);
            self.all.push(SiteProfile {
                call,
                frames: frames().collect(),
                sizes: Histogram::default(),
                margin: None,
                is_unbounded: is_unbounded(call),
                call_id,
                rule: SizeRule::of(call),
                open: None,
            });
            number
        });
        *self.latest.entry(stack).insert(number)
    }

    /// Every site, with all of its calls counted.
    pub fn close(mut self) -> Vec<SiteProfile<'a>> {
        for ((number, _), call) in self.set_aside {
            self.all[index_of(number)].close(call);
        }
        for site in &mut self.all {
            if let Some(call) = site.open.take() {
                site.close(call);
            }
        }
        self.all
    }
}
