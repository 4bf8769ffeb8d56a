// Each of jemalloc's own calls, on blocks from malloc and on blocks of an arena.
// expect: clean
// flags: -ljemalloc -ldl
// prints: done
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <jemalloc/jemalloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t allocated(void) {
  uint64_t epoch = 1;
  size_t bytes, length = sizeof bytes;
  assert(mallctl("epoch", NULL, NULL, &epoch, sizeof epoch) == 0);
  assert(mallctl("stats.allocated", &bytes, &length, NULL, 0) == 0);
  return bytes;
}

// The loader binds this before any code runs.
static void (*volatile sized_free)(void *, size_t, int) = sdallocx;

int main(void) {
  size_t good = nallocx(100, 0);
  char *block = malloc(100);
  assert(good >= 100 && sallocx(block, 0) == good);
  memset(block, 'x', good);
  memset(block, 'x', xallocx(block, 101, 50, 0));
  block = rallocx(block, 5000, MALLOCX_ALIGN(256) | MALLOCX_ZERO);
  assert((uintptr_t)block % 256 == 0 && block[99] == 'x' && block[4999] == 0);
  block = rallocx(block, 20, 0);
  assert(block[19] == 'x');
  unsigned arena;
  size_t length = sizeof arena;
  assert(mallctl("arenas.lookup", &arena, &length, &block, sizeof block) == 0);
  sized_free(block, 20, 0);
  assert(mallocx(SIZE_MAX / 2, 0) == NULL && nallocx(SIZE_MAX - 1, 0) == 0);

  size_t before = allocated();
  char *volatile large = malloc(8 << 20);
  assert(allocated() >= before + (8 << 20));
  ((void (*)(void *))dlsym(dlopen("libjemalloc.so.2", RTLD_NOW), "free"))(large);
  ((void (*)(void *, int))dlsym(RTLD_DEFAULT, "dallocx"))(strdup("text"), 0);

  assert(mallctl("arenas.create", &arena, &length, NULL, 0) == 0);
  char *own = mallocx(64, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE);
  unsigned found;
  assert(mallctl("arenas.lookup", &found, &length, &own, sizeof own) == 0 && found == arena);
  own = realloc(strcpy(own, "kept"), 9000);
  assert(strcmp(own, "kept") == 0 && malloc_usable_size(own) >= 9000);
  free(own);
  puts("done");
}
