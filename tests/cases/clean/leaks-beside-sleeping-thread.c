// A thread that is asleep in poll at exit is not woken by the leak search.
// expect: clean
// options: --leaks
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void *t(void *a) {
  poll(0, 0, 100000);
  write(1, "woken\n", 6);
  _exit(3);
}

int main() {
  pthread_t h;
  pthread_create(&h, 0, t, 0);
  usleep(30000);
  for (int i = 0; i < 1; i++) free(malloc(9));
  puts("done");
}
