// The access starts inside the block.
// expect: kind=overflow access=read size=8 offset=29 object=32
// expect-32: kind=overflow access=read size=4 offset=33 object=32
#include <stdint.h>
#include <stdlib.h>

int main(void) {
  char *volatile block = calloc(1, 32); // allocated
  return *(volatile int64_t *)(block + 29) == 1; // here
}
