// Without the privilege to pass its limit on locked memory, the program stays well within it. Its heap under
// cutrace does not. The overlayfs way has no such privilege.
// expect: clean
// options: --guard
// prints: all zero
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int main(void) {
  mlockall(MCL_FUTURE);
  static char *blocks[1000];
  for (int round = 0; round < 3; round++) {
    for (int i = 0; i < 1000; i++) {
      if (!(blocks[i] = calloc(1, 100)) || blocks[i][99]) return 1;
      memset(blocks[i], 1, 100);
    }
    for (int i = 0; i < 1000; i++) free(blocks[i]);
  }
  puts("all zero");
}
