// A clamped getline grows the block that was too small, as it would have with the right size.
// expect: kind=overflow access=write call=getline object=16
// options: --on-error clamp
// prints: a line that is longer than sixteen bytes
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  FILE *in = fmemopen("short\na line that is longer than sixteen bytes\n", 47, "r");
  char *first = malloc(16), *second = malloc(16); // allocated
  getline(&first, &(size_t){256}, in);
  getline(&second, &(size_t){256}, in); // here
  printf("%s%s", first, second);
  free(first), free(second);
}
