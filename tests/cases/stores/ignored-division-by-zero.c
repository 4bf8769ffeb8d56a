// Ignoring SIGFPE does not make a division by zero survivable.
// expect: kind=crash signal=SIGFPE
#include <signal.h>

int main(int argc, char **argv) {
  signal(SIGFPE, SIG_IGN);
  raise(SIGFPE);
  return 100 / (argc - 1); // here
}
