// Since 2.38, glibc refuses an alignment that is no power of two. Before, it rounded it up.
// expect: clean
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  size_t alignments[] = {0, 1, 3, 48, 64, -1};
  for (int i = 0; i < 6; i++) {
    errno = 0;
    void *block = aligned_alloc(alignments[i], 10);
    printf("%zu: %d %d\n", alignments[i], block != NULL, errno);
    free(block);
  }
}
