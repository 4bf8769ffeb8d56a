// Freed guarded blocks must not use up the addresses that the program's own mmap needs.
// expect: clean
// options: --guard
// prints: mapped
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

int main(void) {
  setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30});
  for (int i = 0; i < 28; i++) {
    char *volatile block = malloc(30 << 20);
    free(block);
  }
  puts(mmap(NULL, 500 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? "refused" : "mapped");
}
