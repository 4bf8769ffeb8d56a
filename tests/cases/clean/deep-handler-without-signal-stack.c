// A handler asks for a signal stack that the program never set up, and needs a lot of stack.
// expect: clean
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define USE(p) __asm__ volatile("" ::"r"(p) : "memory")
volatile int r;

void h(int s) {
  char b[600000];
  memset(b, 1, sizeof b);
  USE(b);
  r = b[5];
}

int main() {
  struct sigaction a = {.sa_handler = h, .sa_flags = SA_ONSTACK};
  sigaction(SIGUSR1, &a, 0);
  raise(SIGUSR1);
  printf("%d\n", r);
}
