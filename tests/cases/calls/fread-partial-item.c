// Part of one item is already more than the block holds.
// expect: kind=overflow call=fread object=8
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

#define NI __attribute__((noinline))
#define USE(p) __asm__ volatile("" ::"r"(p) : "memory")

int main() {
  FILE *f = fmemopen("abcdefghijkl", 12, "r");
  char *b = malloc(8);
  fread(b, 100, 1, f); // here
  free(b);
}
