// The second vector claims more than its block holds.
// expect: kind=overflow call=readv object=8 size=64
// options: --on-error clamp
// prints: got 12
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>

int main(void) {
  struct iovec vectors[] = {{malloc(4), 4}, {malloc(8), 64}};
  printf("got %zd\n", readv(open("/dev/zero", O_RDONLY), vectors, 2)); // here
  free(vectors[1].iov_base);
}
