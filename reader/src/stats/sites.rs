//! The places that make calls, and which of them an event comes from.

use std::num::NonZeroU32;

use cutrace_format::record::Frame;
use cutrace_format::{CallId, StackId};
use foldhash::HashMap;

use super::by_stack::ByStack;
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
}

pub(super) struct Sites<'a> {
    trace: &'a Trace,
    pub all: Vec<SiteProfile<'a>>,
    /// The site of each stack's latest call, counted from 1. Many stacks share one innermost frame.
    latest: ByStack<Option<NonZeroU32>>,
    by_place: HashMap<(CallId, Place), NonZeroU32>,
}

#[derive(PartialEq, Eq, Hash)]
enum Place {
    Innermost(Option<Frame>),
    Whole(Vec<Frame>),
}

impl<'a> Sites<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, all: Vec::new(), latest: ByStack::new(trace.dense_stacks()), by_place: HashMap::default() }
    }

    #[inline(always)]
    pub fn of(&mut self, event: Event) -> &mut SiteProfile<'a> {
        let (call, stack) = (event.call(), event.stack());
        let place = |number: NonZeroU32| number.get() as usize - 1;
        let number = match *self.latest.entry(stack) {
            Some(number) if self.all[place(number)].call_id == call => number,
            _ => self.find(call, stack, matches!(event, Event::Host(_))),
        };
        &mut self.all[place(number)]
    }

    #[inline(never)]
    fn find(&mut self, call_id: CallId, stack: StackId, is_host: bool) -> NonZeroU32 {
        let frames = || self.trace.frames(stack).take(if is_host { 1 } else { usize::MAX });
        let place = if is_host { Place::Innermost(frames().next()) } else { Place::Whole(frames().collect()) };
        let number = *self.by_place.entry((call_id, place)).or_insert_with(|| {
            let (call, frames, sizes) = (self.trace.call_name(call_id), frames().collect(), Histogram::default());
            let number = NonZeroU32::MIN.saturating_add(self.all.len() as u32);
            self.all.push(SiteProfile { call, frames, sizes, margin: None, is_unbounded: is_unbounded(call), call_id });
            number
        });
        *self.latest.entry(stack).insert(number)
    }
}
