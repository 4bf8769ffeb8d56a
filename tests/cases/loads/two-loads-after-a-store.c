// Each line that uses the block is found, with its width, and what the program stored is still there to be read.
// expect: kind=use-after-free access=write size=2 offset=8 object=64
// expect: kind=use-after-free access=read size=2 offset=8 object=64
// expect: kind=use-after-free access=read size=8 offset=16 object=64
// prints: 77
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  char *volatile block = malloc(64); // allocated
  free(block); // freed
  *(volatile short *)(block + 8) = 77;
  printf("%d\n", *(volatile short *)(block + 8));
  return *(volatile double *)(block + 16) == 1;
}
