// One site needs malloc's alignment, which must not hide the stray load from another's block.
// expect: kind=overflow access=read region=heap object=13 offset=13
// command: hunt
#include <stdint.h>
#include <stdlib.h>

int main(int count, char **arguments) {
  if ((uintptr_t)malloc(40) % 16) abort();
  volatile char *name = calloc(13, 1); // allocated
  return name[12 + count] == 1; // here
}
