// The stand-in driver's graphs: a graph is a stream that never runs, and a node is its work. Copies are linear.
#include "internal.h"

int cuGraphCreate(Handle *graph, unsigned flags) { return *graph = calloc(1, sizeof(struct Stream)), 0; }
int cuGraphGetNodes(Handle graph, Handle *nodes, size_t *count) { return *count = ((struct Stream *)graph)->queued, 0; }
int cuGraphInstantiateWithFlags(Handle *runnable, Handle graph, unsigned long flags) { return *runnable = graph, 0; }

int cuGraphLaunch(Handle runnable, Handle stream) {
  for (struct Work *node = ((struct Stream *)runnable)->first; node; node = node->next) enqueue(stream, *node);
  return fault;
}

static int add(Handle *node, struct Stream *graph) { return append(graph, (struct Work){}), *node = graph->last, 0; }
static int set(struct Work *node, struct Work work) { return work.next = node->next, *node = work, 0; }
static char *start_of(const struct Copy3dSide *side) { return side->memory == ON_HOST ? side->host : side->device; }

int cuGraphMemcpyNodeSetParams(Handle node, const struct Copy3d *copy) {
  struct Work work = {.run = run_copy, .to = start_of(&copy->to), .from = start_of(&copy->from), .size = copy->width};
  return is_usable(work.to, work.size) && is_usable(work.from, work.size) ? set(node, work) : INVALID_VALUE;
}

int cuGraphMemsetNodeSetParams(Handle node, const struct Memset *fill) {
  struct Work work = {.run = run_set, .to = fill->to, .size = fill->width * fill->element, .parameters = {fill->value}};
  return is_allocated(work.to, work.size) ? set(node, work) : INVALID_VALUE;
}

int cuGraphExecNodeSetParams(Handle runnable, Handle node, struct Node *parameters) {
  return parameters->type == COPY_NODE ? cuGraphMemcpyNodeSetParams(node, &parameters->copy.copy) : cuGraphMemsetNodeSetParams(node, &parameters->set);
}

int cuGraphExecMemcpyNodeSetParams(Handle runnable, Handle node, const struct Copy3d *copy, Handle context) { return cuGraphMemcpyNodeSetParams(node, copy); }
int cuGraphAddMemcpyNode(Handle *node, Handle graph, Handle *after, size_t count, const struct Copy3d *copy, Handle context) { return add(node, graph) ?: cuGraphMemcpyNodeSetParams(*node, copy); }
int cuGraphAddMemsetNode(Handle *node, Handle graph, Handle *after, size_t count, const struct Memset *fill, Handle context) { return add(node, graph) ?: cuGraphMemsetNodeSetParams(*node, fill); }
int cuGraphAddNode_v2(Handle *node, Handle graph, Handle *after, void *edges, size_t count, struct Node *parameters) { return add(node, graph) ?: cuGraphExecNodeSetParams(graph, *node, parameters); }
