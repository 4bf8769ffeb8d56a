// The program learns that copies have ended from a host function and from memory, by no call.
// expect: clean
// flags: -lcuda
#include "../../driver/kit.h"

static void note(void *has_run) { *(int *)has_run = 1; }

int main(void) {
  start();
  Handle work = new_stream(), cleanup = new_stream();
  char *block = pool_block(100, work), *host = malloc(100);
  int has_run = 0;
  OK(cuMemHostRegister_v2(host, 100, 0));
  OK(cuMemsetD8Async(block, 7, 100, work) || cuMemcpyAsync(host, block, 100, work) || cuLaunchHostFunc(work, note, &has_run));
  volatile int *flag = gate(work);
  while (!has_run || host[99] != 7) stand_in_run();
  OK(cuMemFreeAsync(block, cleanup));
  free(host);
  OK(cuStreamSynchronize(cleanup));
  *flag = 1;
  OK(cuCtxSynchronize());
}
