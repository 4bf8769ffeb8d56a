// Registered heap blocks are freed or moved while an upload, a download and a kernel are queued.
// expect: kind=use-after-free access=read region=heap call=cuMemcpyAsync object=200
// expect: kind=use-after-free access=write region=heap call=cuMemcpyAsync object=20000
// expect: kind=use-after-free access=write region=heap kernel=store object=30000
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  Handle work = new_stream();
  char *device = device_block(20000), *source = calloc(200, 1), *target = malloc(20000), *mapped = malloc(30000);
  OK(cuMemHostRegister_v2(source, 200, 0) || cuMemHostRegister_v2(target, 20000, 0) || cuMemHostRegister_v2(mapped, 30000, 2));
  OK(launch(store, NULL, device, 0, 20000));
  OK(cuCtxSynchronize());
  volatile int *flag = gate(work);
  OK(cuMemcpyAsync(device, source, 200, work));
  OK(cuMemcpyAsync(target, device, 20000, work));
  OK(launch(store, work, mapped, 0, 100));
  free(source), free(mapped);
  target = realloc(target, 1 << 20);
  *flag = 1;
  OK(cuCtxSynchronize());
}
