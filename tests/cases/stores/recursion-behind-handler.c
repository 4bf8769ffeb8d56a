// The program has a handler for faults, but no stack to run it on when the recursion has used up its own.
// expect: kind=stack-exhaustion cycle=descend
// flags: -O0
#include <signal.h>
#include <unistd.h>

static void on_fault(int number) { _exit(4); }

long descend(long depth) { return descend(depth + 1) + 1; }

int main(void) {
  signal(SIGSEGV, on_fault);
  return descend(0);
}
