// A block that nothing points to is lost; one that the host or the device points to is not.
// expect: kind=leak region=device object=300
// options: --leaks
// flags: -lcuda
#include "kit.h"

char *table;

__attribute__((noinline)) static void allocate_all(void) {
  table = device_block(100);
  char *row = device_block(200);
  OK(cuMemcpyHtoD_v2(table, &row, sizeof row));
  device_block(300); // allocated
}

__attribute__((noinline)) static void wipe_stack(void) {
  char stale[16384];
  explicit_bzero(stale, sizeof stale);
}

int main(void) {
  start();
  allocate_all();
  wipe_stack();
}
