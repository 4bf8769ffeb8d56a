// A wide %c conversion gets only as many characters as fit.
// expect: clean
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

int main() {
  char *c = calloc(1, 4);
  int r = sscanf("abc", "%100c", c);
  printf("%d %s\n", r, c);
}
