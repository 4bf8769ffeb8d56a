// Frees follow their blocks' work in every way that a program can arrange.
// expect: clean
// flags: -lcuda
#include "kit.h"

enum { LARGE = 4000000 };

static char *used_block(size_t size, Handle stream, char *target) {
  char *block = pool_block(size, stream);
  OK(cuMemsetD8Async(block, 1, size, stream) || cuMemcpyAsync(target, block, size, stream));
  OK(launch(store, stream, block, 0, 100));
  return block;
}

static void release(volatile int *flag) {
  *flag = 1;
  OK(cuCtxSynchronize());
}

int main(void) {
  start();
  Handle work = new_stream(), cleanup = new_stream(), blocking, event;
  char *target = device_block(LARGE), *block, *host;
  volatile int *done = (int *)pinned_block(8), *flag;
  OK(cuStreamCreate(&blocking, 0) || cuEventCreate(&event, 0));
  OK(launch(store, NULL, target, 0, 1) || launch(load, NULL, target, 0, 1) || cuCtxSynchronize());
  for (size_t size = 100; size <= LARGE; size *= 200) {
    // By an event.
    flag = gate(work), block = used_block(size, work, target);
    follow(cleanup, work);
    OK(cuMemFreeAsync(block, cleanup));
    release(flag);

    // By a value that one stream stores and the other waits for.
    *done = 0, flag = gate(work), block = used_block(size, work, target);
    OK(launch(store, work, (char *)done, 0, 1));
    OK(cuStreamWaitValue32_v2(cleanup, (int *)done, 1, 0));
    OK(cuMemFreeAsync(block, cleanup));
    release(flag);

    // By the default stream's rules, both ways.
    flag = gate(blocking), block = used_block(size, blocking, target);
    OK(cuMemFreeAsync(block, NULL));
    block = used_block(size, NULL, target);
    OK(cuMemFreeAsync(block, blocking));
    release(flag);

    // The kernel that is still queued never uses its pointer.
    block = pool_block(size, cleanup), flag = gate(work);
    OK(launch(store, work, block, 0, 0));
    OK(cuMemFreeAsync(block, cleanup));
    release(flag);

    // The driver is done with pageable memory when the call returns.
    host = calloc(100, 1), flag = gate(work);
    OK(cuMemcpyAsync(target, host, 100, work));
    free(host);
    release(flag);

    // Registered memory is free once an event has come, although its stream is still busy.
    host = calloc(size, 1);
    OK(cuMemHostRegister_v2(host, size, 0) || cuMemcpyAsync(target, host, size, work) || cuMemcpyAsync(host, target, size, work));
    OK(cuEventRecord(event, work));
    flag = gate(work);
    OK(cuEventSynchronize(event));
    free(host);
    release(flag);
    OK(cuMemHostUnregister(host));
  }
}
