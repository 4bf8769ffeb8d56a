// The last, partial item of a diverted fread arrives.
// expect: clean
// options: --on-error clamp
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

int main() {
  FILE *f = fmemopen("hello", 5, "r");
  char *b = calloc(1, 16);
  size_t n = fread(b, 4096, 1, f);
  printf("%zu %s\n", n, b);
}
