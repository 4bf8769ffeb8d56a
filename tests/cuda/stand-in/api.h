// The part of the driver's interface that the tests use, under the names that libcuda exports.
#include <stddef.h>

typedef void *Handle;

struct Copy2dSide {
  size_t x, y;
  int memory;
  void *host, *device, *array;
  size_t pitch;
};

struct Copy2d {
  struct Copy2dSide from, to;
  size_t width, height;
};

struct Copy3dSide {
  size_t x, y, z, level;
  int memory;
  void *host, *device, *array, *context;
  size_t pitch, height;
};

struct Copy3d {
  struct Copy3dSide from, to;
  size_t width, height, depth;
};

struct Memset {
  void *to;
  size_t pitch;
  unsigned value, element;
  size_t width, height;
  Handle context;
};

struct Node {
  int type, reserved[3];
  union {
    long all[30];
    struct Memset set;
    struct {
      long flags;
      Handle context;
      struct Copy3d copy;
    } copy;
  };
};

struct MemoryProperties {
  int type, handle_types, location_type, location;
  void *windows_only;
  char compression, rdma_capable, rest[6];
};

struct Access {
  int location_type, location, flags;
};

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_READY = 600, ILLEGAL_ADDRESS = 700, NOT_SUPPORTED = 801 };
enum { NON_BLOCKING = 1, ON_HOST = 1, ON_DEVICE = 2, COPY_NODE = 1, MEMSET_NODE = 2, SYNCHRONOUS_COPIES = 6, RDMA_CAPABLE = 15 };

int cuInit(unsigned flags);
int cuGetProcAddress_v2(const char *name, void *out, int version, unsigned long flags, int *found);
int cuDevicePrimaryCtxRetain(Handle *context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuDevicePrimaryCtxReset_v2(int device);
int cuCtxSetCurrent(Handle context);
int cuCtxCreate_v2(Handle *context, unsigned flags, int device);
int cuCtxAttach(Handle *context, unsigned flags);
int cuCtxDetach(Handle context);
int cuGreenCtxCreate(Handle *green, Handle resources, int device, unsigned flags);
int cuGreenCtxDestroy(Handle green);
int cuCtxSynchronize(void);
int cuStreamCreate(Handle *stream, unsigned flags);
int cuStreamDestroy_v2(Handle stream);
int cuStreamSynchronize(Handle stream);
int cuStreamQuery(Handle stream);
int cuStreamBeginCapture_v2(Handle stream, int mode);
int cuStreamEndCapture(Handle stream, Handle *graph);
int cuStreamWaitEvent(Handle stream, Handle event, unsigned flags);
int cuStreamWaitValue32_v2(Handle stream, void *at, unsigned value, unsigned flags);
int cuStreamWriteValue64_v2(Handle stream, void *to, size_t value, unsigned flags);
int cuLaunchHostFunc(Handle stream, void (*function)(void *), void *data);
int cuEventSynchronize(Handle event);
int cuEventCreate(Handle *event, unsigned flags);
int cuEventRecord(Handle event, Handle stream);
int cuGraphCreate(Handle *graph, unsigned flags);
int cuGraphAddMemcpyNode(Handle *node, Handle graph, Handle *after, size_t count, const struct Copy3d *copy, Handle context);
int cuGraphAddMemsetNode(Handle *node, Handle graph, Handle *after, size_t count, const struct Memset *fill, Handle context);
int cuGraphAddNode_v2(Handle *node, Handle graph, Handle *after, void *edges, size_t count, struct Node *parameters);
int cuGraphMemcpyNodeSetParams(Handle node, const struct Copy3d *copy);
int cuGraphMemsetNodeSetParams(Handle node, const struct Memset *fill);
int cuGraphExecMemcpyNodeSetParams(Handle runnable, Handle node, const struct Copy3d *copy, Handle context);
int cuGraphExecNodeSetParams(Handle runnable, Handle node, struct Node *parameters);
int cuGraphGetNodes(Handle graph, Handle *nodes, size_t *count);
int cuGraphInstantiateWithFlags(Handle *runnable, Handle graph, unsigned long flags);
int cuGraphLaunch(Handle runnable, Handle stream);
int cuModuleLoadData(Handle *module, const void *image);
int cuModuleGetFunction(Handle *function, Handle module, const char *name);
int cuLaunchKernel(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, Handle stream, void **each, void **packed);

int cuMemGetInfo_v2(size_t *free, size_t *total);
int cuMemAlloc_v2(char **out, size_t size);
int cuMemAllocPitch_v2(char **out, size_t *pitch, size_t width, size_t rows, unsigned element);
int cuMemAllocHost_v2(char **out, size_t size);
int cuMemAllocManaged(char **out, size_t size, unsigned flags);
int cuMemAllocAsync(char **out, size_t size, Handle stream);
int cuMemFree_v2(void *address);
int cuMemFreeHost(void *address);
int cuMemFreeAsync(void *address, Handle stream);
int cuMemHostRegister_v2(void *address, size_t size, unsigned flags);
int cuMemHostUnregister(void *address);
int cuPointerGetAttribute(void *value, int attribute, void *address);
int cuPointerSetAttribute(const void *value, int attribute, void *address);
int cuMemGetAddressRange_v2(char **start, size_t *size, void *address);
int cuMemAddressReserve(char **out, size_t size, size_t alignment, void *address, unsigned long flags);
int cuMemCreate(Handle *memory, size_t size, const struct MemoryProperties *properties, unsigned long flags);
int cuMemMap(char *address, size_t size, size_t offset, Handle memory, unsigned long flags);
int cuMemSetAccess(char *address, size_t size, const struct Access *access, size_t count);

int cuMemcpyHtoD_v2(void *to, const void *from, size_t size);
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size);
int cuMemcpyAsync(void *to, const void *from, size_t size, Handle stream);
int cuMemcpyWithAttributesAsync(void *to, const void *from, size_t size, const int *attributes, Handle stream);
int cuMemcpy2D_v2(const struct Copy2d *copy);
int cuMemsetD8Async(void *to, unsigned char value, size_t count, Handle stream);
int cuMemsetD32_v2(void *to, unsigned value, size_t count);

// Only the stand-in has these.
void stand_in_run(void);
void stand_in_fail_with(int status);
void stand_in_act_as(int version);
