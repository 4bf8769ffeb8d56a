// A fault's handler ends with quick_exit.
// expect: kind=crash signal=SIGSEGV
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>

void h(int s) { quick_exit(1); }

int main() {
  signal(SIGSEGV, h);
  *(volatile int *)0 = 1; // here
}
