// Correct programs leave a tensor's bounds too: by a known distance, from an end pointer, to save the whole pool, and
// in a graph's memory, where torch.compile makes tensors that the pool never hears of.
// expect: clean
// options: --check-launches all
// flags: -lcuda -lc10_cuda -lc10
#include "../../driver/kit.h"
#include "../pool.h"

void stand_in_run_twins(int refuse_their_launches);

int main(void) {
  static char host[2 << 20];
  stand_in_run_twins(0);
  start();
  char *first = tensor(1024), *second = tensor(1024);
  OK(launch(load, NULL, first, second - first, second - first + 1024));
  OK(launch(store, NULL, first + 1024, -1024, 0));
  OK(launch(load, NULL, second - 4, 4, 1028));
  OK(cuMemcpyDtoH_v2(host, first, sizeof host));
  free_tensor(second);
  OK(cuMemcpyDtoH_v2(host, second, 1024));
  OK(cuCtxSynchronize());

  Handle stream = new_stream(), graph;
  OK(cuStreamBeginCapture_v2(stream, 2));
  char *large = tensor(4 << 20);
  OK(cuStreamEndCapture(stream, &graph));
  free_tensor(large);
  tensor((2 << 20) + 512);
  OK(cuMemsetD8Async(large, 0, 3 << 20, NULL));
  OK(launch(load, NULL, large, 3 << 20, (3 << 20) + 8));
  OK(cuCtxSynchronize());
}
