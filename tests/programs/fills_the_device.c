// Uses the stand-in pool on a device of 1 GiB, in the way that its argument names.
// expect: clean
// flags: -lcuda -lc10_cuda -lc10
#include "../cuda/driver/kit.h"
#include "../cuda/stand-in/pool.h"

enum { MIB = 1 << 20 };

// The second large tensor fits only once the pool has given back the first, so the driver refuses once.
static void fit(void) {
  char *weights = tensor(3000), *bias = tensor(100), host[3000];
  OK(cuMemcpyDtoH_v2(host, weights, sizeof host));
  free_tensor(tensor(600 * MIB));
  char *largest = tensor(700 * MIB + 1);
  size_t peak = pool_allocated();
  free_tensor(largest), free_tensor(bias);
  printf("peak %zu end %zu\n", peak, pool_allocated());
}

// Without Python, a step of a backward pass must not hide the lines of the other holders.
void backward_step(void) __asm__("_ZN5torch8autograd12MulBackward05applyEv");
__attribute__((noinline)) void backward_step(void) { tensor(10 * MIB); }

int main(int count, char **arguments) {
  const char *way = arguments[1];
  start();
  if (!strcmp(way, "plain")) {
    for (char *block; !cuMemAlloc_v2(&block, 100 * MIB);) continue;
    return 1;
  }
  char *workspace;
  if (!strcmp(way, "workspace")) OK(cuMemAlloc_v2(&workspace, 8 * MIB));
  if (strcmp(way, "fails") && strcmp(way, "copes")) {
    pool_behave(!strcmp(way, "silent") ? SILENT : !strcmp(way, "odd") ? DOUBLES_SIZES : AS_PYTORCH);
    fit();
    return 0;
  }
  backward_step();
  while (tensor(100 * MIB)) continue; // kept for ever
  printf("held %zu\n", pool_allocated());
  return !strcmp(way, "fails");
}
