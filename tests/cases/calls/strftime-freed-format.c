// strftime's format has been freed.
// expect: kind=use-after-free call=strftime
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <time.h>

int main() {
  char *f = strdup("%Y"), b[999];
  free(f);
  struct tm t = {0};
  strftime(b, 999, f, &t);
}
