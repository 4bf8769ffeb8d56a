// Helpers for the programs in this folder, which run on the stand-in driver and on the real one alike.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../stand-in/api.h"

// Ends the program unless a call gives this status.
#define GIVES(status, call) do { int got = (call); if (got != (status)) printf("line %d: %d\n", __LINE__, got), exit(1); } while (0)
#define OK(call) GIVES(0, call)

// A kernel that does something to each of the bytes [from, to) behind a pointer.
#define KERNEL(name, prologue, step)                                                                                \
  ".entry " name "(.param .u64 bytes, .param .u64 from, .param .u64 to) { .reg .b64 p, at, end; .reg .b16 v; .reg .pred done;" \
  "ld.param.u64 p, [bytes];" prologue "ld.param.u64 at, [from]; ld.param.u64 end, [to]; add.s64 at, at, p; add.s64 end, end, p;" \
  "again: setp.ge.u64 done, at, end; @done ret;" step "add.s64 at, at, 1; bra again; }\n"

static Handle context, store, store_too, store_through, load;

static void load_kernels(void) {
  Handle module;
  OK(cuModuleLoadData(&module, ".version 6.3\n.target sm_50\n.address_size 64\n"
      KERNEL("store", "", "st.u8 [at], 1;") KERNEL("store_too", "", "st.u8 [at], 1;")
      KERNEL("store_through", "ld.u64 p, [p];", "st.u8 [at], 1;") KERNEL("load", "", "ld.volatile.u8 v, [at];")));
  OK(cuModuleGetFunction(&store, module, "store"));
  OK(cuModuleGetFunction(&store_too, module, "store_too"));
  OK(cuModuleGetFunction(&store_through, module, "store_through"));
  OK(cuModuleGetFunction(&load, module, "load"));
}

static void start(void) {
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  load_kernels();
}

static int launch(Handle kernel, Handle stream, void *bytes, long from, long to) {
  return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&bytes, &from, &to}, NULL);
}

// A macro, so that each use is a site of its own.
#define device_block(size) ({ char *allocated; OK(cuMemAlloc_v2(&allocated, size)); allocated; })

#define pool_block(size, stream) ({ char *allocated; OK(cuMemAllocAsync(&allocated, size, stream)); allocated; })
#define pinned_block(size) ({ char *allocated; OK(cuMemAllocHost_v2(&allocated, size)); allocated; })

static Handle new_stream(void) {
  Handle stream;
  OK(cuStreamCreate(&stream, NON_BLOCKING));
  return stream;
}

static void follow(Handle stream, Handle leader) {
  Handle event;
  OK(cuEventCreate(&event, 0));
  OK(cuEventRecord(event, leader));
  OK(cuStreamWaitEvent(stream, event, 0));
}

// Holds a stream up until the result is set to 1.
static volatile int *gate(Handle stream) {
  int *flag = (int *)pinned_block(8);
  *flag = 0;
  OK(cuStreamWaitValue32_v2(stream, flag, 1, 0));
  return flag;
}
