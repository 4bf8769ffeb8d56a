// The stand-in driver's contexts. As with the real one, a handle is reused, and using a dead one is fatal.
#include "internal.h"

enum { MOST_CONTEXTS = 8, DEEPEST = 8 };

int fault, fault_status = ILLEGAL_ADDRESS, version = 13050;

static struct Context contexts[MOST_CONTEXTS], *const primary = contexts, green = {.references = 1};
static struct Context *stack[DEEPEST];
static int depth;

struct Context *current_context(void) { return stack[depth] == &green ? primary : stack[depth]; }

static int begin(struct Context *context) {
  if (!context->references++) context->legacy = create_stream(context, 0);
  return 0;
}

static int reset(struct Context *context) {
  finish_all(), drop_memory(context), drop_streams(context);
  context->legacy = create_stream(context, 0);
  return fault = 0;
}

static int release(struct Context *context) { return --context->references ? 0 : reset(context); }

int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return *value = 1, 0; }
int cuDevicePrimaryCtxRetain(Handle *context, int device) { return begin(*context = primary); }
int cuDevicePrimaryCtxReset_v2(int device) { return reset(primary); }
int cuDevicePrimaryCtxRelease_v2(int device) { return release(primary); }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return *active = primary->references > 0, 0; }
int cuCtxSetCurrent(Handle context) { return stack[depth] = context, 0; }
int cuCtxGetCurrent(Handle *context) { return *context = stack[depth], 0; }
int cuCtxPopCurrent_v2(Handle *context) { return *context = stack[depth--], 0; }
int cuCtxGetFlags(unsigned *flags) { return *flags = current_context()->flags, 0; }
int cuCtxSetFlags(unsigned flags) { return current_context()->flags = flags, 0; }
int cuCtxAttach(Handle *context, unsigned flags) { return begin(*context = current_context()); }

int cuCtxPushCurrent_v2(Handle context) {
  if (!((struct Context *)context)->references) die("a context was used after its end");
  return stack[++depth] = context, 0;
}

int cuCtxCreate_v2(Handle *context, unsigned flags, int device) {
  struct Context *unused = primary + 1;
  while (unused->references) unused++;
  return begin(*context = unused), cuCtxPushCurrent_v2(unused);
}

int cuCtxDetach(Handle handle) {
  struct Context *context = handle;
  release(context);
  depth -= !context->references && stack[depth] == context;
  return 0;
}

int cuGreenCtxCreate(Handle *context, Handle resources, int device, unsigned flags) { return *context = &green, begin(primary); }
int cuGreenCtxDestroy(Handle context) { return release(primary); }
