// Makes reading the time-stamp counter fatal, and carries on.
// expect: clean
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

int main() {
  prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
  for (int i = 0; i < 100000; i++) free(malloc(i % 999));
  write(1, "ok\n", 3);
}
