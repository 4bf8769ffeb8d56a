// Has more live blocks than there are addresses to guard them with.
// expect: clean
// options: --guard
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

int main(void) {
  for (int i = 0; i < 80000; i++) CHECK(malloc(24));
  CHECK(mmap(NULL, 512 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  puts("it all fitted");
}
