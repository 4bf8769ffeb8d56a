// The fill that `free` may leave in a register has nothing to do with this crash.
// expect: kind=crash signal=SIGSEGV
// options: --sampling 0
#include <stdint.h>
#include <stdlib.h>

int main(void) {
  volatile int *volatile wild = (int *)(UINTPTR_MAX / 255 * 0x41);
  for (int i = 0; i < 3; i++) free(malloc(24));
  return *wild;
}
