// A fortified read has too large a limit, and no input is waiting.
// expect: kind=bad-limit call=read object=16
// flags: -O2 -D_FORTIFY_SOURCE=2
#include <unistd.h>

int main(void) {
  char reply[16];
  int ends[2];
  volatile size_t limit = 64;
  return pipe(ends) || read(ends[0], reply, limit) < 0; // here
}
