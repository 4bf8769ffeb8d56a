// A small single-precision sum lands in a block that was freed.
// expect: kind=use-after-free access=write region=heap object=40
#include <stdlib.h>

int main(void) {
  volatile float *bins = calloc(10, sizeof(float)); // allocated
  free((void *)bins); // freed
  bins[3] += 1e-9f;
}
