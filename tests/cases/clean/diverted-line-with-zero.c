// A line with a zero in it arrives whole, although its call is diverted to be stopped in time.
// expect: clean
// options: --on-error abort
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

int main() {
  FILE *f = fmemopen("ab\0cd\n", 6, "r");
  char *b = calloc(1, 16);
  fgets(b, 100, f);
  for (int i = 0; i < 7; i++) printf("%d ", b[i]);
}
