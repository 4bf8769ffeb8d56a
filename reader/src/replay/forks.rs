//! Replays a set of processes, each forked child from its parent's memory at the fork.

use std::collections::HashMap;

use super::batches::Batches;
use super::merge::Merge;
use super::{Gaps, Memory, Moment, Observer};
use crate::trace::Trace;

/// A replay that is yet to run.
pub struct Replay<'a> {
    traces: &'a [Trace],
    wanted: Vec<bool>,
    progress: Box<dyn Fn(u64) + 'a>,
}

/// A process whose replay has begun.
struct Running<'a, O> {
    index: usize,
    merge: Merge<'a>,
    observer: Option<O>,
    /// The forks still to come as epoch and index, the next one last.
    children: Vec<(u64, usize)>,
}

/// Replays an ancestor that is needed only for its memory.
struct Unobserved;

impl Observer for Unobserved {
    type Output = ();

    fn recount(&mut self, _: &Moment, _: &Memory, _: &Memory) {}

    fn finish(self, _: &Memory, _: Gaps) {}
}

impl<'a> Replay<'a> {
    /// Prepares to replay all of `traces`.
    pub fn new(traces: &'a [Trace]) -> Self {
        Self { traces, wanted: vec![true; traces.len()], progress: Box::new(|_| {}) }
    }

    /// Observes only these processes. Their ancestors are still replayed, up to the fork.
    #[must_use]
    pub fn only(mut self, is_wanted: impl Fn(&Trace) -> bool) -> Self {
        self.wanted.iter_mut().zip(self.traces).for_each(|(wanted, trace)| *wanted &= is_wanted(trace));
        self
    }

    /// Has `progress` told now and then how many more events are done.
    #[must_use]
    pub fn with_progress(self, progress: impl Fn(u64) + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// The processes that will be observed.
    pub fn traces(&self) -> impl Iterator<Item = &'a Trace> {
        self.traces.iter().zip(&self.wanted).filter(|(_, wanted)| **wanted).map(|(trace, _)| trace)
    }

    /// Replays. `observe` makes each process's observer from its trace and the memory that it inherits.
    /// A child is replayed when its parent reaches the fork; the outputs are in the order of the traces.
    pub fn run<O: Observer>(&self, observe: impl FnMut(&'a Trace, &Memory) -> O) -> Vec<O::Output> {
        std::thread::scope(|scope| self.run_with(|trace| Batches::of_streams(trace, scope), observe))
    }

    fn run_with<O: Observer>(
        &self,
        read: impl Fn(&'a Trace) -> Vec<Batches<'a>>,
        mut observe: impl FnMut(&'a Trace, &Memory) -> O,
    ) -> Vec<O::Output> {
        let (roots, mut children) = self.family_tree();
        let mut start = |index: usize, memory: Memory, gaps: Gaps| {
            let trace = &self.traces[index];
            let observer = if self.wanted[index] { Some(observe(trace, &memory)) } else { None };
            let merge = Merge::new(trace, read(trace), memory, gaps, &self.progress);
            Running { index, merge, observer, children: std::mem::take(&mut children[index]) }
        };
        let mut outputs: Vec<_> = self.traces.iter().map(|_| None).collect();
        for root in roots {
            let trace = &self.traces[root];
            let gaps = Gaps { parent_absent: trace.process().fork.is_some(), ..Gaps::of(trace) };
            let mut lineage = vec![start(root, Memory::default(), gaps)];
            while let Some(running) = lineage.last_mut() {
                let fork = running.children.pop();
                if let Some(output) = running.advance(fork.map(|(epoch, _)| epoch)) {
                    outputs[running.index] = Some(output);
                }
                let Some((_, child)) = fork else {
                    lineage.pop();
                    continue;
                };
                let parent_incomplete = !running.merge.gaps.is_complete();
                let gaps = Gaps { parent_incomplete, ..Gaps::of(&self.traces[child]) };
                let inherited = running.merge.memory.forked();
                lineage.push(start(child, inherited, gaps));
            }
        }
        outputs.into_iter().flatten().collect()
    }

    /// The processes to start from, and each one's forks, less those that no wanted process descends from.
    fn family_tree(&self) -> (Vec<usize>, Vec<Vec<(u64, usize)>>) {
        let indices: HashMap<_, _> = self.traces.iter().enumerate().map(|(index, trace)| (trace.id(), index)).collect();
        let (mut roots, mut children) = (Vec::new(), vec![Vec::new(); self.traces.len()]);
        // The wanted process from which each was first reached.
        let mut reached_from = vec![None; self.traces.len()];
        for wanted in (0..self.traces.len()).filter(|index| self.wanted[*index]) {
            let mut index = wanted;
            while reached_from[index].is_none() {
                reached_from[index] = Some(wanted);
                let fork = self.traces[index].process().fork;
                let parent = fork.and_then(|fork| Some((fork.epoch, *indices.get(&fork.parent_trace)?)));
                // Damaged input may make a process its own ancestor.
                match parent.filter(|(_, parent)| reached_from[*parent] != Some(wanted)) {
                    Some((epoch, parent)) => {
                        children[parent].push((epoch, index));
                        index = parent;
                    }
                    None => roots.push(index),
                }
            }
        }
        children.iter_mut().for_each(|forks| forks.sort_by(|one, other| other.cmp(one)));
        (roots, children)
    }
}

impl<O: Observer> Running<'_, O> {
    /// Replays up to a fork's epoch, or to the end. Returns the observer's output once it is done.
    fn advance(&mut self, fork: Option<u64>) -> Option<O::Output> {
        let mut output = None;
        if let Some(observer) = &mut self.observer
            && (self.merge.run(fork, observer).is_break() || fork.is_none())
        {
            let (memory, gaps) = (&self.merge.memory, self.merge.gaps);
            output = self.observer.take().map(|observer| observer.finish(memory, gaps.ending_with(memory)));
        }
        if self.observer.is_none() && fork.is_some() {
            _ = self.merge.run(fork, &mut Unobserved);
        }
        output
    }
}
