// A handler that runs with every signal blocked stores through a null pointer.
// expect: kind=crash signal=SIGSEGV
#include <signal.h>

static volatile int *volatile missing;

static void on_hangup(int number) {
  *missing = 1; // here
}

int main(void) {
  struct sigaction action = {.sa_handler = on_hangup};
  sigfillset(&action.sa_mask);
  sigaction(SIGHUP, &action, 0);
  raise(SIGHUP);
}
