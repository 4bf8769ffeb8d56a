// The part that realloc adds is as fresh as any, also where the block stays in place.
// expect: kind=uninitialised region=heap object=24 offset=20
// command: hunt
#include <stdlib.h>

int main(void) {
  volatile int *counts = calloc(5, sizeof(int));
  counts = realloc((void *)counts, 6 * sizeof(int)); // allocated
  return counts[5] > 0;
}
