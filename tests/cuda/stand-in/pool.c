// A stand-in for PyTorch's allocator: libc10_cuda.so, or with -DPROFILER the libc10.so that it reports to.
// Like the real one it rounds to 512 bytes, packs tensors into segments, reports a tensor after its segment is there,
// and empties its cache before it gives up.
#include "pool.h"

struct Device { signed char kind, index; };
void report_usage(void *address, long change, size_t allocated, size_t reserved, struct Device device)
    __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_shortage(long size, size_t allocated, size_t reserved, struct Device device)
    __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

#ifdef PROFILER
static long heard;
long profiler_bytes(void) { return heard; }
void report_usage(void *address, long change, size_t allocated, size_t reserved, struct Device device) { heard += change; }
void report_shortage(long size, size_t allocated, size_t reserved, struct Device device) {}
#else
#include "api.h"

enum { UNIT = 512, SEGMENT = 2 << 20, MOST = 4096 };
static const struct Device device = {1, 0};

// In the order of their addresses within each segment. A free piece is taken whole or split, and never merged.
static struct Piece { char *start; size_t size, segment_size; int is_used; } pieces[MOST];
static size_t count, allocated, reserved;
static enum Manner manner;

void pool_behave(enum Manner wanted) { manner = wanted; }
size_t pool_allocated(void) { return allocated; }

void pool_empty_cache(void) {
  for (struct Piece *piece = pieces; piece < pieces + count; piece++)
    if (!piece->is_used && piece->size && piece->size == piece->segment_size)
      cuMemFree_v2(piece->start), reserved -= piece->size, piece->size = 0;
}

static struct Piece *new_segment(size_t size) {
  char *start;
  size = (size + SEGMENT - 1) / SEGMENT * SEGMENT;
  if (cuMemAlloc_v2(&start, size)) return NULL;
  reserved += size, pieces[count] = (struct Piece){start, size, size};
  return &pieces[count++];
}

char *tensor(size_t size) {
  struct Piece *found = NULL;
  size = (size + UNIT - 1) / UNIT * UNIT;
  for (struct Piece *piece = pieces; piece < pieces + count && !found; piece++)
    if (!piece->is_used && piece->size >= size) found = piece;
  if (!found && !(found = new_segment(size))) pool_empty_cache(), found = new_segment(size);
  if (!found) return report_shortage(size, allocated, reserved, device), NULL;
  if (found->size > size) pieces[count++] = (struct Piece){found->start + size, found->size - size};
  found->size = size, found->is_used = 1, allocated += size;
  if (manner != SILENT) report_usage(found->start, manner == DOUBLES_SIZES ? 2 * size : size, allocated, reserved, device);
  return found->start;
}

void free_tensor(char *start) {
  for (struct Piece *piece = pieces; piece < pieces + count; piece++) {
    if (piece->start != start || !piece->is_used) continue;
    piece->is_used = 0, allocated -= piece->size;
    if (manner != SILENT) report_usage(start, -piece->size, allocated, reserved, device);
  }
}
#endif
