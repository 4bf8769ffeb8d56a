// What a diverted call wrote before it failed arrives.
// expect: clean
// options: --on-error abort
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

int main() {
  char *b = calloc(1, 1024);
  char *r = realpath("/usr/nonesuch/x", b);
  printf("%p %s %d\n", r, b, errno);
}
