// The program that live.tar.gz and packed/ recorded. Its line numbers are in the packed traces.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *overflow_in_thread(void *text) {
  for (int round = 0; round < 3; round++) free(strcpy(malloc(strlen(text)), text));
  return NULL;
}

static void store_past_the_end(void) {
  volatile char *block = malloc(24);
  block[24] = 1;
  free((char *)block);
}

int main(void) {
  char *inherited = realloc(calloc(4, 4), 40), *stale = malloc(16), copy[16];
  pthread_t thread;
  pthread_create(&thread, NULL, overflow_in_thread, "hello world");
  pthread_join(thread, NULL);
  if (fork() == 0) {
    free(inherited);
    free(inherited);
    exit(3);
  }
  wait(NULL);
  free(stale);
  memcpy(copy, stale, sizeof copy);
  store_past_the_end();
  puts("done");
}
