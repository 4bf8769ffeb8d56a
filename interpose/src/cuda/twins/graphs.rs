//! Twins in graphs, under `--check-launches all`.
//!
//! They go into the executable graph only, after the program has made or changed it. The program's own graph keeps
//! the originals, so it reads back what it put there, and nothing is added to a capture.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use cutrace_format::StackId;
use cutrace_format::flags::CheckLaunches;

pub use super::calls::{KernelNode, NODE_KERNEL};
use super::launch::{Substitute, TwinOrder};
use super::strays::LaunchOrigin;
use super::{build, calls, coverage, gate, mode, sources, with};
use crate::cuda::driver::Code;
use crate::cuda::site::{Site, caveat};
use crate::cuda::types::{Handle, SUCCESS, Status};
use crate::cuda::zones::{CheckedStream, setup};
use crate::cuda::{driver, kernels, state};
use crate::sys::table::mix;

const MOST_NESTING: usize = 16;
const LEFT_OUT: &str =
    "Some kernels in graphs ran unchecked: in a conditional node, or where the driver refused a change.";

/// An executable graph that has twins.
#[derive(Default)]
pub struct CheckedGraph {
    context: Handle,
    /// The clocks under which its twins report, by node.
    nodes: BTreeMap<Handle, u64>,
    looks_up: bool,
    /// Of its latest launch.
    pub stack: StackId,
    pub number: u64,
}

struct Editor {
    runnable: Handle,
    context: Handle,
    /// Whether nodes are changed in `runnable`, and not in their own graph.
    is_direct: bool,
}

impl Editor {
    fn new(runnable: Handle, is_direct: bool) -> Option<Self> {
        if mode() != CheckLaunches::All {
            return None;
        }
        let context = setup::current()?;
        setup::prepare(context);
        Some(Self { runnable, context, is_direct })
    }

    /// Says whether any node was changed.
    fn edit_graph(&self, graph: Handle, depth: usize) -> bool {
        let mut is_changed = false;
        for node in calls::nodes(graph).unwrap_or_default() {
            match calls::node_type(node) {
                Ok(calls::NODE_KERNEL) => {
                    let twin = KernelNode::inspect(node, |parameters| self.prepare(parameters));
                    is_changed |= twin.is_some_and(|(twin, clock)| self.install(node, &twin, clock));
                }
                Ok(calls::NODE_GRAPH) if depth < MOST_NESTING => {
                    is_changed |= calls::child_graph(node).is_ok_and(|child| self.edit_graph(child, depth + 1));
                }
                Ok(calls::NODE_GRAPH | calls::NODE_CONDITIONAL) => caveat(LEFT_OUT),
                _ => {}
            }
        }
        is_changed
    }

    fn prepare(&self, node: &KernelNode) -> Option<(Substitute, u64)> {
        let arguments = node.arguments();
        let kernel = kernels::describe(arguments.function())?;
        let (twin, _) = build::twin_of(self.context, &kernel)?;
        let order = TwinOrder {
            context: self.context,
            kernel: &kernel,
            arguments: &arguments,
            dimensions: (node.grid, node.block, node.shared_bytes),
            origin: LaunchOrigin::Graph(self.runnable),
            tag: mix(self.runnable, state::with(|state| Some(state.tick()))?),
        };
        // The graph runs later, when the context may be busy.
        order.prepare(twin, false).map(|(substitute, _, clock)| (substitute, clock))
    }

    fn install(&self, node: Handle, substitute: &Substitute, clock: u64) -> bool {
        let is_set = calls::set_node(self.is_direct.then_some(self.runnable), node, substitute).is_ok();
        with(|twins| {
            if !is_set {
                return twins.launches.retire(clock);
            }
            let graph = twins.graphs.entry(self.runnable).or_default();
            graph.context = self.context;
            graph.looks_up |= substitute.twin.twin.statistics().looked_up > 0;
            twins.launches.retire(graph.nodes.insert(node, clock)?)
        });
        if is_set {
            substitute.twin.note_run();
        } else {
            caveat(LEFT_OUT);
        }
        is_set
    }
}

/// After a captured launch. Its node holds the kernel's function, which the program may never have asked for.
pub fn captured(launched: Handle) {
    if mode() == CheckLaunches::All
        && let Some(Code::Kernel(kernel)) = kernels::describe(launched).map(|kernel| kernel.code())
        && let Ok(function) = calls::function_of(kernel)
    {
        sources::function_of_kernel(function, kernel);
    }
}

pub fn instantiated(runnable: Handle, graph: Handle, flags: u64) {
    /// A graph that kernels launch would find no table.
    const LAUNCHED_BY_DEVICE: u64 = 4;
    forget(runnable);
    if flags & LAUNCHED_BY_DEVICE == 0
        && let Some(editor) = Editor::new(runnable, true)
    {
        editor.edit_graph(graph, 0);
    }
}

/// The update has put the originals back. Its graph's nodes mean nothing to `runnable`, so a copy is changed.
pub fn updated(runnable: Handle, graph: Handle) {
    let Some(editor) = Editor::new(runnable, false).filter(|_| forget(runnable)) else { return };
    let Ok(copy) = calls::clone_graph(graph) else { return caveat(LEFT_OUT) };
    if editor.edit_graph(copy, 0) && calls::update_graph(runnable, copy).is_err() {
        forget(runnable);
        caveat(LEFT_OUT);
    }
    let _ = calls::destroy_graph(copy);
}

/// After the program has given one node of `runnable` these parameters.
pub fn node_set(runnable: Handle, node: Handle, parameters: &KernelNode) {
    let has_twins = with(|twins| twins.graphs.get(&runnable).map(drop)).is_some();
    if has_twins
        && let Some(editor) = Editor::new(runnable, true)
        && let Some((twin, clock)) = editor.prepare(parameters)
    {
        editor.install(node, &twin, clock);
    }
}

/// Says whether it had twins. One of its launches may still be running.
pub fn forget(runnable: Handle) -> bool {
    let forgotten = with(|twins| {
        let graph = twins.graphs.remove(&runnable)?;
        for clock in graph.nodes.into_values() {
            twins.launches.retire_from_graph(clock, graph.stack, graph.number);
        }
        Some(())
    });
    forgotten.is_some()
}

pub fn launch(site: Site, runnable: Handle, real: impl FnOnce() -> Status) -> Status {
    let is_checked = mode() == CheckLaunches::All && deliver_table(site, runnable).is_some();
    let status = gate::pass(real);
    if status == SUCCESS {
        coverage::GRAPH_LAUNCHES.raise();
        if is_checked {
            coverage::CHECKED_GRAPH_LAUNCHES.raise();
        }
    }
    status
}

fn deliver_table(site: Site, runnable: Handle) -> Option<()> {
    with(|twins| twins.graphs.get(&runnable).map(drop))?;
    if !driver::executes(site.stream) {
        return None;
    }
    let stream = CheckedStream::of(site.stream);
    let publication = with(|twins| {
        let graph = twins.graphs.get_mut(&runnable)?;
        let exchange = twins.contexts.get_mut(&graph.context)?.exchange.as_mut()?;
        let timeline = stream.filter(|stream| stream.context == graph.context).map(|stream| stream.timeline);
        state::with(|state| {
            (graph.stack, graph.number) = (site.stack, state.launches + 1);
            Some(exchange.publish(state, graph.looks_up, timeline))
        })
    })?;
    publication.deliver(site.stream).ok()
}
