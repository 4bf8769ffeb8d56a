// The stand-in driver's context, streams, graphs and kernels.

#include "internal.h"

enum { MOST_STREAMS = 1024, NOT_FOUND = 500, CAPTURE_UNSUPPORTED = 900, RELAXED = 2 };

int fault;

static struct Stream {
  struct Work *first, *last;
  size_t queued, finished;
  struct Stream *graph;
} streams[MOST_STREAMS];
static int stream_count = 1, references, captures, capture_spoilt, capture_mode, launches;
static Handle current, outer, primary = &references;

static struct Stream *stream_of(Handle stream) { return (uintptr_t)stream <= 2 ? &streams[0] : stream; }

int enqueue(Handle handle, struct Work work) {
  struct Stream *stream = stream_of(handle)->graph ? stream_of(handle)->graph : stream_of(handle);
  if (fault) return fault;
  struct Work *copy = malloc(sizeof work);
  *copy = work;
  copy->next = NULL;
  *(stream->first ? &stream->last->next : &stream->first) = copy;
  stream->last = copy;
  stream->queued++;
  return 0;
}

static void advance(struct Stream *stream, size_t until) {
  while (stream->finished < until) {
    struct Work *work = stream->first;
    if (!fault) work->run(work);
    stream->first = work->next;
    stream->finished++;
    free(work);
  }
}

// A wait spoils a capture in global mode, unless the thread has relaxed its own mode.
static int is_forbidden(void) { return captures && capture_mode != RELAXED && (capture_spoilt = 1); }

int finish_stream(Handle stream) {
  if (is_forbidden()) return CAPTURE_UNSUPPORTED;
  advance(stream_of(stream), stream_of(stream)->queued);
  return fault;
}

// The newest stream goes first, so that a program's order of calls proves nothing.
int finish_all(void) {
  for (int i = stream_count - 1; i >= 0; i--) advance(&streams[i], streams[i].queued);
  return fault;
}

int cuInit(unsigned flags) { return 0; }
int cuDevicePrimaryCtxRetain(Handle *context, int device) { return references++, *context = primary, 0; }
int cuDevicePrimaryCtxReset_v2(int device) { return finish_all(), drop_memory(), fault = 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return --references ? 0 : cuDevicePrimaryCtxReset_v2(device); }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return *active = references > 0, 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return *value = 1, 0; }
int cuCtxSetCurrent(Handle context) { return current = context, 0; }
int cuCtxGetCurrent(Handle *context) { return *context = current, 0; }
int cuCtxPushCurrent_v2(Handle context) { return outer = current, current = context, 0; }
int cuCtxPopCurrent_v2(Handle *context) { return *context = current, current = outer, 0; }
int cuCtxSynchronize(void) { return captures ? capture_spoilt = 1, CAPTURE_UNSUPPORTED : finish_all(); }

int cuStreamCreate(Handle *stream, unsigned flags) { return stream_count == MOST_STREAMS ? OUT_OF_MEMORY : (*stream = &streams[stream_count++], 0); }
int cuStreamDestroy_v2(Handle stream) { return 0; }
int cuStreamSynchronize(Handle stream) { return finish_stream(stream); }
int cuStreamGetCtx(Handle stream, Handle *context) { return *context = primary, 0; }
int cuStreamIsCapturing(Handle stream, int *status) { return *status = stream_of(stream)->graph != NULL, fault; }

int cuStreamQuery(Handle handle) {
  struct Stream *stream = stream_of(handle);
  if (!stream->first) return fault;
  advance(stream, stream->finished + 1);
  return NOT_READY;
}

int cuStreamGetId(Handle stream, size_t *id) {
  if (stream_of(stream)->graph) return capture_spoilt = 1, CAPTURE_UNSUPPORTED;
  return *id = stream_of(stream) - streams, 0;
}

static void run_write(const struct Work *work) { *(size_t *)work->to = work->size; }
int cuStreamWriteValue64_v2(Handle stream, char *to, size_t value, unsigned flags) { return enqueue(stream, (struct Work){.run = run_write, .to = to, .size = value}); }

// An event is the work of waiting for it.
static void run_wait(const struct Work *work) { advance((struct Stream *)work->to, work->size); }
int cuEventCreate(Handle *event, unsigned flags) { return *event = calloc(1, sizeof(struct Work)), 0; }
int cuStreamWaitEvent(Handle stream, Handle event, unsigned flags) { return enqueue(stream, *(struct Work *)event); }

int cuEventRecord(Handle event, Handle stream) {
  *(struct Work *)event = (struct Work){.run = run_wait, .to = (char *)stream_of(stream), .size = stream_of(stream)->queued};
  return fault;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  int before = capture_mode;
  return capture_mode = *mode, *mode = before, 0;
}

int cuStreamBeginCapture_v2(Handle stream, int mode) { return captures++, stream_of(stream)->graph = calloc(1, sizeof(struct Stream)), 0; }
int cuGraphGetNodes(Handle graph, Handle *nodes, size_t *count) { return *count = ((struct Stream *)graph)->queued, 0; }
int cuGraphInstantiateWithFlags(Handle *runnable, Handle graph, unsigned long flags) { return *runnable = graph, 0; }

int cuStreamEndCapture(Handle stream, Handle *graph) {
  captures--, *graph = stream_of(stream)->graph, stream_of(stream)->graph = NULL;
  return capture_spoilt ? CAPTURE_UNSUPPORTED + 1 : 0;
}

int cuGraphLaunch(Handle runnable, Handle stream) {
  for (struct Work *node = ((struct Stream *)runnable)->first; node; node = node->next) enqueue(stream, *node);
  return fault;
}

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
    {"load", run_load, 3, 8},   {"cutrace_check", run_checker, 1, 1008},
};

int cuModuleLoadData(Handle *module, const void *image) { return strstr(image, ".entry") ? 0 : INVALID_VALUE; }
int cuFuncGetName(const char **name, const struct Kernel *kernel) { return *name = kernel->name, 0; }

int cuModuleGetFunction(Handle *function, Handle module, const char *name) {
  for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
    if (!strcmp(kernels[i].name, name)) return *function = (Handle)&kernels[i], 0;
  return NOT_FOUND;
}

int cuFuncGetParamInfo(const struct Kernel *kernel, size_t index, size_t *offset, size_t *size) {
  return index < kernel->count ? *offset = index * kernel->size, *size = kernel->size, 0 : INVALID_VALUE;
}

int cuLaunchKernel(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, Handle stream, void **each, void **packed) {
  const struct Kernel *kernel = function;
  struct Work work = {.run = kernel->run};
  for (size_t i = 0; i < kernel->count; i++)
    memcpy(work.parameters + i * kernel->size, each ? each[i] : (char *)packed[1] + i * kernel->size, kernel->size);
  launches++;
  return enqueue(stream, work);
}

// A profiler's view: how many kernels were launched.
int stand_in_launches(void) { return launches; }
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
