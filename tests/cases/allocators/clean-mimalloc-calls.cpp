// mimalloc's own calls, mixed with malloc and new as its users do.
// expect: clean
// flags: -lmimalloc
// prints: done
#include <cassert>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mimalloc.h>
#include <new>
#include <vector>

static char *filled(void *block) { return strcpy(static_cast<char *>(block), "content"); }

static void check(void *block, size_t alignment = 1) {
  assert(strcmp(static_cast<char *>(block), "content") == 0 && reinterpret_cast<uintptr_t>(block) % alignment == 0);
  memset(block, 0, mi_usable_size(block));
  free(block);
}

int main() {
  mi_free(new int(1));
  delete static_cast<int *>(mi_malloc(sizeof(int)));
  check(mi_strdup("content"));
  check(mi_strndup("content and more", 7));
  check(filled(mi_malloc_aligned(10, 512)), 512);
  check(filled(mi_malloc(mi_good_size(9))));
  check(mi_realloc(filled(malloc(8)), 3000));
  check(mi_reallocn(filled(mi_zalloc(8)), 30, 100));
  check(mi_realloc_aligned(filled(mi_malloc_aligned(8, 128)), 300, 128), 128);
  check(mi_new_realloc(filled(mi_new(8)), 300));
  char *grown = static_cast<char *>(mi_recalloc(filled(mi_calloc(2, 4)), 100, 4));
  assert(grown[399] == 0);
  check(grown);

  void *block = malloc(32);
  assert(mi_is_in_heap_region(block) && mi_expand(block, 16) == block && !mi_expand(block, 1 << 20));
  block = realloc(block, 0);
  assert(block);
  mi_free_size(block, 0);
  int local;
  mi_cfree(&local);

  mi_heap_t *heap = mi_heap_new();
  check(filled(mi_heap_malloc(heap, 8)));
  check(mi_heap_realloc(heap, filled(malloc(8)), 100));
  mi_heap_destroy(heap);

  std::vector<int, mi_stl_allocator<int>> numbers(1000, 7);
  numbers.resize(100000);
  volatile size_t impossible = SIZE_MAX / 2;
  assert(!new (std::nothrow) char[impossible] && !mi_malloc(impossible));
  puts("done");
}
