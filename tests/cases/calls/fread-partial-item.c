// Part of one item is already more than the block holds.
// expect: kind=overflow call=fread object=8
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

int main() {
  FILE *f = fmemopen("abcdefghijkl", 12, "r");
  char *b = malloc(8);
  fread(b, 100, 1, f); // here
  free(b);
}
