// Blocks from 4,096 stacks that are never freed must leave room for one that comes later.
// expect: kind=use-after-free access=read object=72
// flags: -O2
#include <stdlib.h>

static void *volatile kept;
static volatile int turns;

__attribute__((noinline)) static void keep(unsigned path) {
  if (path < 2) kept = malloc(24), turns = 0;
  else if (path % 2) keep(path / 2), turns = 1;
  else turns = 2, keep(path / 2), turns = 3;
}

int main(void) {
  for (unsigned i = 0; i < 10 * 4096; i++) keep(4096 + i % 4096);
  volatile long *volatile settings = calloc(1, 72); // allocated
  free((void *)settings); // freed
  return *settings == 1; // here
}
