// Mappings that touch form one buffer, which still has an end.
// expect: kind=overflow access=write region=device object=4194304 offset=4194300
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  enum { PIECE = 2 << 20 };
  static char host[100];
  char *buffer;
  OK(cuMemAddressReserve(&buffer, 3 * PIECE, 0, NULL, 0));
  for (int piece = 0; piece < 2; piece++) {
    Handle memory;
    OK(cuMemCreate(&memory, PIECE, &(struct MemoryProperties){1, 0, 1, 0}, 0));
    OK(cuMemMap(buffer + piece * PIECE, PIECE, 0, memory, 0));
  }
  OK(cuMemSetAccess(buffer, 2 * PIECE, &(struct Access){1, 0, 3}, 1));
  OK(cuMemcpyHtoD_v2(buffer + PIECE - 4, host, 100));
  cuMemcpyHtoD_v2(buffer + 2 * PIECE - 4, host, 100); // here
}
