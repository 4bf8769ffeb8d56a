// Blocks are freed on one stream while copies and memsets wait on another.
// expect: kind=use-after-free access=read call=cuMemcpyAsync object=2000000
// expect: kind=use-after-free access=write call=cuMemcpyAsync object=3000000
// expect: kind=use-after-free access=write call=cuMemsetD8Async object=100
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  Handle work = new_stream(), cleanup = new_stream();
  char *source = pool_block(2000000, cleanup), *target = pool_block(3000000, cleanup), *plain = device_block(100);
  OK(cuStreamSynchronize(cleanup));
  volatile int *flag = gate(work);
  OK(cuMemsetD8Async(plain, 1, 100, work));
  OK(cuMemcpyAsync(target, source, 2000000, work));
  OK(cuMemFreeAsync(source, cleanup) || cuMemFreeAsync(target, cleanup) || cuMemFreeAsync(plain, cleanup)); // freed
  OK(cuStreamSynchronize(cleanup));
  pool_block(100, cleanup);
  OK(cuStreamSynchronize(cleanup));
  *flag = 1;
  OK(cuCtxSynchronize());
}
