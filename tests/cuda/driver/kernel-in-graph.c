// A capture gains no node, and the graph's launch is blamed.
// expect: kind=overflow access=write region=device object=100 kernel=
// prints: 1 node
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  Handle stream = new_stream(), graph, runnable;
  char *block = device_block(100);
  size_t nodes;
  OK(cuStreamBeginCapture_v2(stream, 0));
  OK(launch(store, stream, block, 0, 101));
  OK(cuStreamEndCapture(stream, &graph));
  OK(cuGraphGetNodes(graph, NULL, &nodes));
  OK(cuGraphInstantiateWithFlags(&runnable, graph, 0));
  OK(cuGraphLaunch(runnable, stream)); // here
  OK(launch(store_too, stream, block, 0, 100));
  OK(cuStreamSynchronize(stream));
  printf("%zu node\n", nodes);
}
