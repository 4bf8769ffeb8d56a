// A descriptor is too large for an fd_set.
// expect: kind=overflow access=write call=FD_SET object=128
// flags: -O2 -D_FORTIFY_SOURCE=2
#include <sys/select.h>

fd_set waiting;

int main(void) {
  volatile int descriptor = 1500;
  FD_SET(descriptor, &waiting); // here
}
