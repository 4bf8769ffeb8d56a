// The calls that scripts/count-instructions counts. Each measurement is one of callgrind's dumps.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <valgrind/callgrind.h>

enum { BATCH = 256, ROUNDS = 200, CALLS = BATCH * ROUNDS };
// More than the quarantine holds, so that blocks are being reused when the counting starts.
static const size_t WARM_UP_BYTES = 4 << 20;

static char *blocks[BATCH], *source;
static char global[4096];

// Valgrind puts this in the place of libc's clock_gettime. The library reads the clock less often in a busy thread,
// so with the real one the counts would depend on the machine's load.
int I_REPLACE_SONAME_FNNAME_ZU(libcZdsoZa, clock_gettime)(clockid_t clock, struct timespec *time) {
  static long nanoseconds;
  nanoseconds += 2000;
  *time = (struct timespec){1 + nanoseconds / 1000000000, nanoseconds % 1000000000};
  return 0;
}

// One step of a batch. None ends in a tail call, which few calls in a program are.
#define STEP(name, statement) \
  static void name(char **block, size_t size) { statement; __asm__ volatile("" : : "r"(block), "r"(size) : "memory"); }
STEP(nothing, )
STEP(allocate, *block = malloc(size))
STEP(release, free(*block))
STEP(copy_to_heap, memcpy(*block, source, size))
STEP(copy_to_global, memcpy(global, source, size))
STEP(copy_to_stack, char local[256]; memcpy(local, source, size); __asm__ volatile("" : : "r"(local)))

typedef void Step(char **, size_t);

__attribute__((noipa)) static void batch(Step *step, size_t size, int is_counted) {
  if (is_counted) CALLGRIND_TOGGLE_COLLECT;
  for (int i = 0; i < BATCH; i++) step(&blocks[i], size);
  if (is_counted) CALLGRIND_TOGGLE_COLLECT;
}

// Every round runs the same calls from the same places, whichever step is counted.
__attribute__((noipa)) static void rounds(size_t count, Step *use, size_t size, Step *counted) {
  for (size_t round = 0; round < count; round++) {
    batch(allocate, size, counted == allocate);
    batch(use, size, counted == use);
    batch(release, size, counted == release);
  }
}

static void measure(const char *name, Step *counted, size_t size) {
  Step *use = counted == allocate || counted == release ? nothing : counted;
  rounds(WARM_UP_BYTES / (BATCH * (size + 32)) + 1, nothing, size, NULL);
  CALLGRIND_START_INSTRUMENTATION;
  rounds(ROUNDS, use, size, counted);
  char label[64];
  snprintf(label, sizeof label, counted == nothing ? "%d of %s" : "%d of %s %zu", CALLS, name, size);
  CALLGRIND_DUMP_STATS_AT(label);
  CALLGRIND_STOP_INSTRUMENTATION;
}

int main(void) {
  source = calloc(1, sizeof global);
  static const size_t SIZES[] = {24, 256, 4096};
  for (int i = 0; i < 3; i++) measure("malloc", allocate, SIZES[i]);
  for (int i = 0; i < 3; i++) measure("free", release, SIZES[i]);
  for (int i = 0; i < 3; i++) measure("memcpy", copy_to_heap, SIZES[i]);
  measure("memcpy global", copy_to_global, 256);
  measure("memcpy stack", copy_to_stack, 256);
  measure("nothing", nothing, 256);
}
