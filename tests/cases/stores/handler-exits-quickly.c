// A fault's handler ends with quick_exit.
// expect: kind=crash signal=SIGSEGV
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>

#define NI __attribute__((noinline))
#define USE(p) __asm__ volatile("" ::"r"(p) : "memory")

void h(int s) { quick_exit(1); }

int main() {
  signal(SIGSEGV, h);
  *(volatile int *)0 = 1; // here
}
