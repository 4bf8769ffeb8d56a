// Holds 200 threads of 8 MiB and 1 GiB of blocks, then asks until it is refused, and goes on.
// expect: clean
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

static void *wait_for_the_end(void *unused) {
  free(strdup("started"));
  for (;;) pause();
}

int main(void) {
  static char *blocks[4096];
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 8 << 20);
  for (int i = 0; i < 200; i++) CHECK(!pthread_create(&thread, &attributes, wait_for_the_end, NULL));
  for (int round = 0; round < 2; round++) {
    int count = 0;
    while ((blocks[count] = malloc(4 << 20))) count++;
    CHECK(count >= 256);
    while (count) free(blocks[--count]);
  }
  puts("it all fitted");
}
