// One kernel loads from the next tensor, and one stores into the pool's cache. Both tensors are gone by the report.
// expect: kind=overflow access=read region=device object=2560 offset=2560 kernel=load
// expect: kind=overflow access=write region=device object=512 offset=512 kernel=store
// flags: -lcuda -lc10_cuda -lc10
#include "../../driver/kit.h"
#include "../pool.h"

void stand_in_run_twins(int refuse_their_launches);

int main(void) {
  stand_in_run_twins(0);
  start();
  char *tensors[3];
  for (int i = 0; i < 3; i++) tensors[i] = tensor(i < 2 ? 2560 : 4); // allocated
  OK(launch(load, NULL, tensors[1], 0, 2560));
  for (int i = 0; i < 2; i++) OK(launch(i ? store : load, NULL, tensors[2 * i], 0, 4096)); // here
  for (int i = 0; i < 3; i++) free_tensor(tensors[i]);
  tensor(2048);
  OK(cuCtxSynchronize());
}
