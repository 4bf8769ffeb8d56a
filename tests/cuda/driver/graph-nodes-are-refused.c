// A node's copy or memset is checked wherever the node is given it.
// expect: kind=overflow access=read call=cuGraphAddMemcpyNode size=1001
// expect: kind=overflow access=read call=cuGraphMemcpyNodeSetParams size=1001
// expect: kind=overflow access=read call=cuGraphExecMemcpyNodeSetParams size=1001
// expect: kind=overflow access=read call=cuGraphAddNode size=1001
// expect: kind=overflow access=write call=cuGraphAddMemsetNode size=1004
// expect: kind=overflow access=write call=cuGraphMemsetNodeSetParams size=1004
// expect: kind=overflow access=write call=cuGraphExecNodeSetParams size=1004
// prints: done
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  static char host[2000];
  char *block = device_block(1000); // allocated
  struct Copy3d copy = {{.memory = ON_DEVICE, .device = block}, {.memory = ON_HOST, .host = host}, 1000, 1, 1}, long_copy = copy;
  struct Memset fill = {block, 0, 0, 4, 250, 1, context}, long_fill = fill;
  long_copy.width++, long_fill.width++;
  struct Node copy_node = {COPY_NODE}, fill_node = {MEMSET_NODE};
  copy_node.copy.context = context, copy_node.copy.copy = long_copy, fill_node.set = long_fill;
  Handle graph, runnable, copying, filling, refused;
  OK(cuGraphCreate(&graph, 0));
  OK(cuGraphAddMemcpyNode(&copying, graph, NULL, 0, &copy, context));
  OK(cuGraphAddMemsetNode(&filling, graph, &copying, 1, &fill, context));
  GIVES(INVALID_VALUE, cuGraphAddMemcpyNode(&refused, graph, NULL, 0, &long_copy, context));
  GIVES(INVALID_VALUE, cuGraphAddMemsetNode(&refused, graph, NULL, 0, &long_fill, context));
  GIVES(INVALID_VALUE, cuGraphAddNode_v2(&refused, graph, NULL, NULL, 0, &copy_node));
  GIVES(INVALID_VALUE, cuGraphMemcpyNodeSetParams(copying, &long_copy));
  GIVES(INVALID_VALUE, cuGraphMemsetNodeSetParams(filling, &long_fill));
  OK(cuGraphInstantiateWithFlags(&runnable, graph, 0));
  GIVES(INVALID_VALUE, cuGraphExecMemcpyNodeSetParams(runnable, copying, &long_copy, context));
  GIVES(INVALID_VALUE, cuGraphExecNodeSetParams(runnable, filling, &fill_node));
  OK(cuGraphLaunch(runnable, NULL));
  OK(cuCtxSynchronize());
  puts("done");
}
