// A thread that waits for every signal gets none from the leak search.
// expect: clean
// options: --leaks
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void *t(void *a) {
  sigset_t s;
  sigfillset(&s);
  int n;
  sigwait(&s, &n);
  printf("got %d\n", n);
  exit(4);
}

int main() {
  sigset_t s;
  sigfillset(&s);
  pthread_sigmask(SIG_BLOCK, &s, 0);
  pthread_t h;
  pthread_create(&h, 0, t, 0);
  usleep(30000);
  puts("ok");
}
