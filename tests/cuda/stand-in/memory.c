// The stand-in driver's memory. Like the real one it packs blocks first-fit, refuses copies that do not fit,
// and hands a pool's block out again as soon as it is freed on a stream.
#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "internal.h"

enum Kind { PINNED, MANAGED, DEVICE, POOL, MAPPING, KINDS, REGISTERED };
enum { SMALL = 512, PAGE = 4096, LARGE = 2 << 20, CAPACITY = 1 << 30, MOST = 8192, NOT_FOUND = 500 };

static struct Allocation {
  char *start;
  size_t size;
  enum Kind kind;
  struct Context *context;
} all[MOST];
static int count;
// For each kind, one range for small blocks and one for large ones.
static char *arena;

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
static size_t footprint(size_t size) { return round_up(size, size > LARGE / 2 ? LARGE : SMALL); }

static struct Allocation *holding(const void *address) {
  for (int i = 0; i < count; i++)
    if ((size_t)((const char *)address - all[i].start) < all[i].size) return &all[i];
  return NULL;
}

int is_allocated(const void *address, size_t size) {
  struct Allocation *first = holding(address), *last = holding((const char *)address + size - 1);
  return first && last && (first == last || (first->kind == MAPPING && last->kind == MAPPING));
}

int reach(const void *address) {
  size_t offset = (const char *)address - arena;
  if (offset >= 2ul * MAPPING * CAPACITY && !holding(address)) fault = fault_status;
  return !fault;
}

static char *range_of(enum Kind kind, int is_large) {
  if (!arena) {
    // The CPU can still read it, but a leak search passes it over.
    arena = mmap(NULL, 2ul * KINDS * CAPACITY + LARGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    arena = (char *)round_up((size_t)arena, LARGE);
    shut_memory();
  }
  return arena + (2ul * kind + is_large) * CAPACITY;
}

static char *shut_pages[MOST];
static int shut_count;

static void protect_device(int protection) {
  if (arena) mprotect(range_of(DEVICE, 0), 2ul * (KINDS - DEVICE) * CAPACITY, protection);
}

void open_memory(void) {
  protect_device(PROT_WRITE);
  for (int i = 0; i < count; i++)
    for (char *page = (char *)round_up((size_t)all[i].start, PAGE); all[i].kind == PINNED && page < all[i].start + all[i].size; page += PAGE)
      if (syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, page, 0) && errno == EFAULT) mprotect(shut_pages[shut_count++] = page, PAGE, PROT_WRITE);
}

void shut_memory(void) {
  protect_device(PROT_NONE);
  while (shut_count) mprotect(shut_pages[--shut_count], PAGE, PROT_NONE);
}

static int record(char *start, size_t size, enum Kind kind) {
  if (count == MOST) return OUT_OF_MEMORY;
  int at = count++;
  for (; at > 0 && all[at - 1].start > start; at--) all[at] = all[at - 1];
  all[at] = (struct Allocation){start, size, kind, current_context()};
  return 0;
}

static size_t unused(void) {
  size_t left = CAPACITY;
  for (int i = 0; i < count; i++) left -= all[i].kind == PINNED || all[i].kind == REGISTERED ? 0 : footprint(all[i].size);
  return left;
}

static int allocate(char **out, size_t size, enum Kind kind) {
  if (fault || !size) return fault ? fault : INVALID_VALUE;
  if (size > CAPACITY || footprint(size) > unused()) return OUT_OF_MEMORY;
  char *range = range_of(kind, size > LARGE / 2), *start = range;
  for (int i = 0; i < count; i++)
    if (all[i].start >= start && all[i].start < start + footprint(size)) start = all[i].start + footprint(all[i].size);
  if (start + size > range + CAPACITY) return OUT_OF_MEMORY;
  return record(*out = start, size, kind);
}

static int release(void *address, unsigned kinds, int waits) {
  if (!address) return 0;
  struct Allocation *found = holding(address);
  if (!found || found->start != address || !(kinds >> found->kind & 1)) return INVALID_VALUE;
  if (waits && found->kind != POOL ? finish_all() : fault) return fault;
  memmove(found, found + 1, (all + --count - found) * sizeof *found);
  return 0;
}

void drop_memory(struct Context *context) {
  int kept = 0;
  for (int i = 0; i < count; i++)
    if (all[i].kind == POOL || all[i].kind == MAPPING || all[i].context != context) all[kept++] = all[i];
    else if (all[i].kind != REGISTERED) madvise((char *)round_up((size_t)all[i].start, PAGE), all[i].size / PAGE * PAGE, MADV_DONTNEED);
  count = kept;
}

int cuMemGetInfo_v2(size_t *free, size_t *total) { return *free = unused(), *total = CAPACITY, 0; }
int cuMemAlloc_v2(char **out, size_t size) { return allocate(out, size, DEVICE); }
int cuMemAllocHost_v2(char **out, size_t size) { return allocate(out, size, PINNED); }
int cuMemAllocManaged(char **out, size_t size, unsigned flags) { return allocate(out, size, MANAGED); }
int cuMemAllocAsync(char **out, size_t size, Handle stream) { return allocate(out, size, POOL); }
int cuMemFree_v2(void *address) { return release(address, 1 << DEVICE | 1 << POOL | 1 << MANAGED, 1); }
int cuMemFreeHost(void *address) { return release(address, 1 << PINNED, 1); }
int cuMemFreeAsync(void *address, Handle stream) { return is_forbidden() ?: release(address, 1 << DEVICE | 1 << POOL, 0); }
int cuMemHostRegister_v2(void *address, size_t size, unsigned flags) { return record(address, size, REGISTERED); }
int cuMemHostUnregister(void *address) { return release(address, 1 << REGISTERED, 1); }

int cuMemAllocPitch_v2(char **out, size_t *pitch, size_t width, size_t rows, unsigned element) {
  *pitch = round_up(width, SMALL);
  return allocate(out, *pitch * rows, DEVICE);
}

int cuMemGetAddressRange_v2(char **start, size_t *size, void *address) {
  struct Allocation *found = holding(address);
  if (!found) return NOT_FOUND;
  return *start = found->start, *size = found->size, 0;
}

static int mappings_allow_rdma;

int cuPointerSetAttribute(const void *value, int attribute, void *address) { return holding(address)->kind == MAPPING ? NOT_SUPPORTED : 0; }

int cuPointerGetAttribute(void *value, int attribute, void *address) {
  struct Allocation *found = holding(address);
  if (!found || attribute != RDMA_CAPABLE) return INVALID_VALUE;
  return *(int *)value = found->kind != MAPPING || mappings_allow_rdma, 0;
}

int cuMemGetAllocationGranularity(size_t *granule, const void *properties, int option) { return *granule = LARGE, 0; }
int cuMemCreate(Handle *memory, size_t size, const struct MemoryProperties *properties, unsigned long flags) { return mappings_allow_rdma = properties->rdma_capable, 0; }
int cuMemRelease(Handle memory) { return 0; }
int cuMemMap(char *address, size_t size, size_t offset, Handle memory, unsigned long flags) { return record(address, size, MAPPING); }
int cuMemUnmap(char *address, size_t size) { return release(address, 1 << MAPPING, 0); }
int cuMemAddressFree(char *address, size_t size) { return 0; }
int cuMemSetAccess(char *address, size_t size, const struct Access *access, size_t count) { return 0; }

int cuMemAddressReserve(char **out, size_t size, size_t alignment, void *address, unsigned long flags) {
  static size_t reserved;
  if (reserved + size > 2ul * CAPACITY) return OUT_OF_MEMORY;
  return *out = range_of(MAPPING, 0) + reserved, reserved += size, 0;
}

int is_usable(const void *address, size_t size) { return !size || !holding(address) || is_allocated(address, size); }
void run_copy(const struct Work *work) { memmove(work->to, work->from, work->size); }
void run_set(const struct Work *work) { memset(work->to, work->parameters[0], work->size); }
static void run_staged(const struct Work *work) { run_copy(work), free((void *)work->from); }

int cuMemcpyAsync(void *to, const void *from, size_t size, Handle stream) {
  if (!is_usable(to, size) || !is_usable(from, size)) return INVALID_VALUE;
  // Pageable memory is done with when the call returns.
  int is_staged = size && !holding(from), status;
  status = enqueue(stream, (struct Work){.run = is_staged ? run_staged : run_copy, .to = to, .from = is_staged ? memcpy(malloc(size), from, size) : from, .size = size});
  return status || !size || holding(to) ? status : finish_stream(stream);
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size, Handle stream) { return cuMemcpyAsync(to, from, size, stream); }
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t size, Handle stream) { return cuMemcpyAsync(to, from, size, stream); }
int cuMemcpyWithAttributesAsync(void *to, const void *from, size_t size, const int *attributes, Handle stream) { return cuMemcpyAsync(to, from, size, stream); }

static int copy_now(void *to, const void *from, size_t size, const void *device) {
  if (size && !is_allocated(device, size)) return INVALID_VALUE;
  int status = cuMemcpyAsync(to, from, size, NULL);
  return status ? status : finish_stream(NULL);
}

int cuMemcpyHtoD_v2(void *to, const void *from, size_t size) { return copy_now(to, from, size, to); }
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size) { return copy_now(to, from, size, from); }

static char *row_of(const struct Copy2dSide *side, size_t row) {
  return (char *)(side->memory == 1 ? side->host : side->device) + (side->y + row) * side->pitch + side->x;
}

int cuMemcpy2D_v2(const struct Copy2d *copy) {
  for (size_t row = 0; row < copy->height; row++)
    if (cuMemcpyAsync(row_of(&copy->to, row), row_of(&copy->from, row), copy->width, NULL)) return INVALID_VALUE;
  return finish_stream(NULL);
}

int cuMemsetD8Async(void *to, unsigned char value, size_t count, Handle stream) {
  if (!is_allocated(to, count)) return INVALID_VALUE;
  return enqueue(stream, (struct Work){.run = run_set, .to = to, .size = count, .parameters = {value}});
}

// Only for values whose bytes are all the same.
int cuMemsetD32_v2(void *to, unsigned value, size_t count) { return cuMemsetD8Async(to, value, 4 * count, NULL); }
