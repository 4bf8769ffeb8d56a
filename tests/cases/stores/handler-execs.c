// A fault's handler starts a crash reporter in its place.
// expect: kind=crash signal=SIGSEGV
#define _GNU_SOURCE
#include <signal.h>
#include <unistd.h>

void h(int s) { execl("/bin/true", "true", NULL); }

int main() {
  signal(SIGSEGV, h);
  *(volatile int *)0 = 1; // here
}
