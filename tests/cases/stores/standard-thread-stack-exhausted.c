// A thread from thrd_create recurses too deep, having called no hooked function.
// expect: kind=stack-exhaustion cycle=r
#define _GNU_SOURCE
#include <threads.h>

#define NI __attribute__((noinline))

NI int r(void *p) {
  volatile char x[64];
  x[0] = 1;
  return r(p) + x[0];
}

int main() {
  thrd_t t;
  thrd_create(&t, r, 0);
  thrd_join(t, 0);
}
