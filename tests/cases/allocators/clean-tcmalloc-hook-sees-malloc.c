// A program that watches tcmalloc's allocations must keep that allocator.
// expect: clean
// flags: -ltcmalloc_minimal
// prints: seen 12345
#include <gperftools/malloc_hook_c.h>
#include <stdio.h>
#include <stdlib.h>

static volatile size_t seen;
static void on_new(const void *block, size_t size) { seen = size; }

int main(void) {
  MallocHook_AddNewHook(on_new);
  void *volatile block = malloc(12345);
  printf("seen %zu\n", seen);
  free(block);
}
