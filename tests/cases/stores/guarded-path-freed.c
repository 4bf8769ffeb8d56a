// Under guard pages, a freed path is opened.
// expect: kind=use-after-free call=open
// options: --guard
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

int main() {
  char *p = strdup("/dev/null");
  free(p);
  open(p, 0);
}
