// A copy runs into the next tensor of a pool. The driver does not mind, so it still runs.
// expect: kind=overflow access=write region=device object=1024 size=1500 outcome=ran
// prints: the profiler heard of 2048
// flags: -lcuda -lc10_cuda -lc10
#include "../../driver/kit.h"
#include "../pool.h"

int main(void) {
  static char host[1500];
  start();
  char *first = tensor(1000); // allocated
  tensor(1000);
  OK(cuMemcpyHtoD_v2(first, host, 1000));
  OK(cuMemcpyHtoD_v2(first, host, 1500)); // here
  printf("the profiler heard of %ld\n", profiler_bytes());
}
