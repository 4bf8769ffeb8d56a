//! The calls that give a graph's node a copy or a memset.

use super::elements;
use super::transfer::listed;
use crate::cuda::symbol::Symbol;
use crate::cuda::transfer::node;
use crate::cuda::transfer::shape::{Description, Transfer};
use crate::cuda::twins::graphs::{self, KernelNode};
use crate::cuda::types::*;

fn of_copy(copy: Option<&Copy3d>) -> Vec<Transfer> {
    Vec::from_iter(copy.map(Copy3d::transfer))
}

fn of_memset(memset: Option<&MemsetNode>) -> Vec<Transfer> {
    Vec::from_iter(memset.copied().map(Transfer::of_memset_node))
}

/// # Safety
/// `node` is a `CUgraphNodeParams` whose content is a `Content`.
unsafe fn content_of<Content>(node: *const Node<()>) -> Content {
    // SAFETY: such parameters start with a `Node<Content>`.
    unsafe { node.cast::<Node<Content>>().read_unaligned() }.content
}

/// # Safety
/// `node` is null or a `CUgraphNodeParams`, whose arrays are as long as it says.
unsafe fn transfers_of(node: *const Node<()>) -> Vec<Transfer> {
    // SAFETY: the kind comes first in every node, and says which content follows. A batch has its arrays' length.
    unsafe {
        match node.as_ref().map(|node| node.kind) {
            Some(NODE_COPY) => vec![content_of::<CopyNode>(node).copy.transfer()],
            Some(NODE_MEMSET) => vec![Transfer::of_memset_node(content_of(node))],
            Some(NODE_COPY_BATCH) => {
                let CopyBatchNode { count, to, from, sizes } = content_of(node);
                listed(to, from, sizes, count, &[])
            }
            Some(NODE_FABRIC_BATCH) => {
                let FabricBatchNode { count, copies } = content_of(node);
                elements(copies, count).into_iter().map(Transfer::of_fabric).collect()
            }
            _ => Vec::new(),
        }
    }
}

cuda_hooks! { Symbol::address;
    "cuGraphAddMemcpyNode" [cuGraphAddMemcpyNode] (out: u64, graph: Handle, after: u64, count: u64, copy: Option<&Copy3d>, context: Handle) =>
        |hook, real| node(hook.site(0), of_copy(copy), || real(out, graph, after, count, copy, context));
    "cuGraphMemcpyNodeSetParams" [cuGraphMemcpyNodeSetParams] (handle: Handle, copy: Option<&Copy3d>) =>
        |hook, real| node(hook.site(0), of_copy(copy), || real(handle, copy));
    "cuGraphExecMemcpyNodeSetParams" [cuGraphExecMemcpyNodeSetParams] (runnable: Handle, handle: Handle, copy: Option<&Copy3d>, context: Handle) =>
        |hook, real| node(hook.site(0), of_copy(copy), || real(runnable, handle, copy, context));

    "cuGraphAddMemsetNode" [cuGraphAddMemsetNode] (out: u64, graph: Handle, after: u64, count: u64, memset: Option<&MemsetNode>, context: Handle) =>
        |hook, real| node(hook.site(0), of_memset(memset), || real(out, graph, after, count, memset, context));
    "cuGraphMemsetNodeSetParams" [cuGraphMemsetNodeSetParams] (handle: Handle, memset: Option<&MemsetNode>) =>
        |hook, real| node(hook.site(0), of_memset(memset), || real(handle, memset));
    "cuGraphExecMemsetNodeSetParams" [cuGraphExecMemsetNodeSetParams] (runnable: Handle, handle: Handle, memset: Option<&MemsetNode>, context: Handle) =>
        |hook, real| node(hook.site(0), of_memset(memset), || real(runnable, handle, memset, context));

    "cuGraphAddNode" [cuGraphAddNode] (out: u64, graph: Handle, after: u64, count: u64, parameters: *mut Node<()>) =>
        |hook, real| {
            // SAFETY: this call takes one node's parameters, which the driver is about to read.
            node(hook.site(0), unsafe { transfers_of(parameters) }, || real(out, graph, after, count, parameters))
        };
    "cuGraphAddNode" [cuGraphAddNode_v2] (out: u64, graph: Handle, after: u64, edges: u64, count: u64, parameters: *mut Node<()>) =>
        |hook, real| {
            // SAFETY: this call takes one node's parameters, which the driver is about to read.
            node(hook.site(0), unsafe { transfers_of(parameters) }, || real(out, graph, after, edges, count, parameters))
        };
    "cuGraphAddNode" [cuGraphAddNode_v3] (out: u64, graph: Handle, after: u64, edges: u64, count: u64, parameters: *mut Node<()>) =>
        |hook, real| {
            // SAFETY: this call takes one node's parameters, which the driver is about to read.
            node(hook.site(0), unsafe { transfers_of(parameters) }, || real(out, graph, after, edges, count, parameters))
        };
    "cuGraphNodeSetParams" [cuGraphNodeSetParams] (handle: Handle, parameters: *mut Node<()>) =>
        |hook, real| {
            // SAFETY: this call takes one node's parameters, which the driver is about to read.
            node(hook.site(0), unsafe { transfers_of(parameters) }, || real(handle, parameters))
        };
    "cuGraphNodeSetParams" [cuGraphNodeSetParams_v2] (handle: Handle, parameters: *mut Node<()>) =>
        |hook, real| {
            // SAFETY: this call takes one node's parameters, which the driver is about to read.
            node(hook.site(0), unsafe { transfers_of(parameters) }, || real(handle, parameters))
        };
    "cuGraphExecNodeSetParams" [cuGraphExecNodeSetParams] (runnable: Handle, handle: Handle, parameters: *mut Node<()>) =>
        |hook, real| {
            // SAFETY: this call takes one node's parameters, which the driver is about to read.
            let status = node(hook.site(0), unsafe { transfers_of(parameters) }, || real(runnable, handle, parameters));
            // SAFETY: parameters of any kind have room for a kernel's, which are plain numbers.
            let accepted = unsafe { parameters.cast::<Node<KernelNode>>().as_ref() }.filter(|_| status == SUCCESS);
            if let Some(accepted) = accepted.filter(|node| node.kind == graphs::NODE_KERNEL) {
                graphs::node_set(runnable, handle, &accepted.content);
            }
            status
        };
}
