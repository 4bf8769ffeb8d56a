// The stand-in driver's kernels and entry points.

#include "internal.h"

enum { NOT_FOUND = 500 };

static int launches;

// The kernels of kit.h.
static void touch(const struct Work *work, int is_indirect, int stores) {
  const long *arguments = (const long *)work->parameters;
  char *bytes = is_indirect ? *(char **)arguments[0] : (char *)arguments[0];
  for (long at = arguments[1]; at < arguments[2] && reach(bytes + at); at++)
    if (stores) bytes[at] = 1;
}

static void run_store(const struct Work *work) { touch(work, 0, 1); }
static void run_store_through(const struct Work *work) { touch(work, 1, 1); }
static void run_load(const struct Work *work) { touch(work, 0, 0); }

static const struct Kernel {
  const char *name;
  void (*run)(const struct Work *);
  size_t count, size;
} kernels[] = {
    {"store", run_store, 3, 8}, {"store_too", run_store, 3, 8},          {"store_through", run_store_through, 3, 8},
    {"load", run_load, 3, 8},   {"cutrace_check", run_checker, 1, 1008}, {"cutrace_witness", run_witness, 1, 32},
};

// Like the real one, this waits for the device.
int cuModuleLoadData(Handle *module, const void *image) { return strstr(image, ".entry") ? *module = module_of(image), finish_all() : INVALID_VALUE; }
int cuFuncGetName(const char **name, const struct Kernel *kernel) { return version < 12030 ? NOT_SUPPORTED : (*name = kernel->name, 0); }

int cuModuleGetFunction(Handle *function, Handle module, const char *name) {
  if ((*function = twin_in(module, name))) return 0;
  for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
    if (!strcmp(kernels[i].name, name)) return *function = (Handle)&kernels[i], 0;
  return NOT_FOUND;
}

int cuFuncGetParamInfo(const struct Kernel *kernel, size_t index, size_t *offset, size_t *size) {
  if (version < 12040) return NOT_SUPPORTED;
  return index < kernel->count ? *offset = index * kernel->size, *size = kernel->size, 0 : INVALID_VALUE;
}

int cuLaunchKernel(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, Handle stream, void **each, void **packed) {
  if (is_twin(function)) return launch_twin(function, stream, each);
  const struct Kernel *kernel = function;
  struct Work work = {.run = kernel->run};
  for (size_t i = 0; i < kernel->count; i++)
    memcpy(work.parameters + i * kernel->size, each ? each[i] : (char *)packed[1] + i * kernel->size, kernel->size);
  launches++;
  return enqueue(stream, work);
}

// A profiler's view: how many kernels were launched.
int stand_in_launches(void) { return launches; }
void stand_in_fail_with(int status) { fault_status = status; }
void stand_in_act_as(int older) { version = older; }
int cuptiActivityEnable(int kind) { return 0; }
int cuptiActivityDisable(int kind) { return 0; }

// Like the real one, this gives its own definitions and not whatever is interposed.
int cuGetProcAddress_v2(const char *name, void *out, int version, unsigned long flags, int *found) {
  static const struct {
    const char *name;
    void *address;
  } exports[] = {
      {"cuGetProcAddress", cuGetProcAddress_v2}, {"cuInit", cuInit},          {"cuDevicePrimaryCtxRetain", cuDevicePrimaryCtxRetain},
      {"cuCtxSetCurrent", cuCtxSetCurrent},      {"cuMemAlloc", cuMemAlloc_v2}, {"cuMemFree", cuMemFree_v2},
      {"cuMemcpyHtoD", cuMemcpyHtoD_v2},
  };
  *(void **)out = NULL;
  for (size_t i = 0; i < sizeof exports / sizeof *exports; i++)
    if (!strcmp(exports[i].name, name)) *(void **)out = exports[i].address;
  return 0;
}
