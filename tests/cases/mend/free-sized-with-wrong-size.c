// C23's free_sized is told another size than the block's. It is looked up, since libc may be too old for it.
// expect: kind=mismatched-free call=free_sized region=heap object=24
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

int main(void) {
  void (*sized)(void *, size_t) = dlvsym(RTLD_DEFAULT, "free_sized", "GLIBC_2.43");
  void (*aligned)(void *, size_t, size_t) = dlvsym(RTLD_DEFAULT, "free_aligned_sized", "GLIBC_2.43");
  if (!sized) return 0;
  sized(calloc(3, 5), 15), sized(realloc(malloc(3), 70000), 70000), sized(NULL, 9);
  aligned(aligned_alloc(64, 128), 64, 128);
  char *block = malloc(24); // allocated
  sized(block, 32); // here
}
