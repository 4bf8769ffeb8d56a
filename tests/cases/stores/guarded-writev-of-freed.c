// Under guard pages, a freed block is handed to writev.
// expect: kind=use-after-free call=writev
// options: --guard
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

int main() {
  struct iovec v = {strdup("abc\n"), 4};
  free(v.iov_base);
  writev(1, &v, 1);
}
