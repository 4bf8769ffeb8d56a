// A handler hides a null store behind a tidy message and an exit status.
// expect: kind=crash signal=SIGSEGV
// prints: internal error
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static void on_fault(int number) {
  puts("internal error");
  exit(4);
}

int main(void) {
  signal(SIGSEGV, on_fault);
  volatile int *volatile missing = NULL;
  *missing = 1; // here
}
