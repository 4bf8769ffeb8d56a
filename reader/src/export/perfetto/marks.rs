//! Picks the events that a timeline shows: as many as fit a budget, however long the trace is.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use cutrace_format::event::{CudaAction, CudaEvent, HostEvent, Operation};

use crate::replay::{Block, Change, Event, Gaps, Memory, Moment, Observer};
use crate::stats::{Profile, Profiler};

/// Smaller libc copies are too many and too quick to be worth seeing.
const LARGE_COPY: u64 = 64 << 10;

pub struct Marks {
    budget: usize,
    /// CUDA's copies, memsets and launches: one in `stride`, evenly spread.
    pub cuda: Vec<(Moment, CudaEvent)>,
    pub stride: u64,
    cuda_seen: u64,
    /// The largest of libc's copies and fills.
    pub host: Vec<(Moment, HostEvent)>,
    pub host_seen: u64,
}

impl Marks {
    fn offer_cuda(&mut self, moment: &Moment, event: &CudaEvent) {
        if self.cuda.len() >= self.budget && self.cuda_seen.is_multiple_of(2 * self.stride) {
            self.cuda = self.cuda.iter().step_by(2).copied().collect();
            self.stride *= 2;
        }
        if self.cuda_seen.is_multiple_of(self.stride) {
            self.cuda.push((*moment, *event));
        }
        self.cuda_seen += 1;
    }

    fn offer_host(&mut self, moment: &Moment, event: &HostEvent) {
        self.host.push((*moment, *event));
        self.host_seen += 1;
        if self.host.len() >= self.budget {
            self.host.sort_by_key(|(_, event)| Reverse(event.size));
            self.host.truncate(self.budget / 2);
        }
    }
}

/// Makes the marks and the profile in one pass.
pub struct Marker<'a> {
    profiler: Profiler<'a>,
    marks: Marks,
}

impl<'a> Marker<'a> {
    pub fn new(profiler: Profiler<'a>, budget: usize) -> Self {
        Self {
            profiler,
            marks: Marks { budget, cuda: Vec::new(), stride: 1, cuda_seen: 0, host: Vec::new(), host_seen: 0 },
        }
    }
}

impl<'a> Observer for Marker<'a> {
    type Output = (Profile<'a>, Marks);

    fn event(&mut self, moment: &Moment, event: Event, memory: &Memory) -> ControlFlow<()> {
        use CudaAction::{Copy, Launch, LaunchGraph, Set};
        match event {
            Event::Cuda(event @ CudaEvent { action: Copy { .. } | Set { .. } | Launch { .. } | LaunchGraph, .. }) => {
                self.marks.offer_cuda(moment, event);
            }
            Event::Host(event @ HostEvent { size: LARGE_COPY.., site, .. })
                if matches!(site.operation, Operation::Write | Operation::Copy | Operation::Move) =>
            {
                self.marks.offer_host(moment, event);
            }
            _ => {}
        }
        self.profiler.event(moment, event, memory)
    }

    fn change(&mut self, moment: &Moment, change: Change, block: &Block) {
        self.profiler.change(moment, change, block);
    }

    fn recount(&mut self, moment: &Moment, before: &Memory, after: &Memory) {
        self.profiler.recount(moment, before, after);
    }

    fn finish(mut self, memory: &Memory, gaps: Gaps) -> Self::Output {
        self.marks.host.sort_by_key(|(moment, _)| moment.number);
        (self.profiler.finish(memory, gaps), self.marks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::Replay;
    use crate::replay::script::Script;

    #[test]
    fn launches_are_thinned_evenly_and_the_largest_copies_stay() {
        let mut script = Script::new();
        for kernel in 0..1000 {
            script.cuda("cuLaunchKernel", 0, CudaAction::Launch { kernel, grid: [1; 3], block: [1; 3] });
            script.memset(1, LARGE_COPY + u64::from(kernel == 3)).memset(1, 8);
        }
        let traces = [script.build()];
        let (_, marks) =
            Replay::new(&traces).run(|trace, memory| Marker::new(Profiler::new(trace, memory), 100)).remove(0);
        assert_eq!((marks.stride, marks.host_seen), (16, 1000));
        assert!(marks.cuda.iter().map(|(moment, _)| moment.number).eq((1..3000).step_by(3 * 16)));
        assert!(marks.host.len() <= 100 && marks.host.iter().any(|(_, event)| event.size > LARGE_COPY));
    }
}
