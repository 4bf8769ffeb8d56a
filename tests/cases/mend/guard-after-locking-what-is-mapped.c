// The heap's guarded memory is locked after it was mapped, so a freed block cannot have a guard region.
// expect: kind=use-after-free access=read region=heap object=16
// options: --guard
#include <stdlib.h>
#include <sys/mman.h>

int main(void) {
  volatile char *block = malloc(16); // allocated
  if (mlock((void *)block, 16)) return 2;
  free((void *)block); // freed
  return block[0] & 0; // here
}
