// A callback that was never set is called.
// expect: kind=crash signal=SIGSEGV
#include <stddef.h>

int main(void) {
  int (*volatile callback)(void) = NULL;
  return callback() + 1; // here
}
