// Frees, allocates and copies beside many live blocks, and prints a thread's nanoseconds of CPU for each round.
// usage: scaling LIVE_BLOCKS THREADS. The blocks that take turns are always a thousand, so that the
// figure shows the cost of the hooks and not of the program's own cache misses.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 4000000, BUSY = 1000, MOST_THREADS = 256 };
static long live_blocks;
static pthread_barrier_t ready;

static double cpu_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

static void *work(void *result) {
  static const char text[64];
  char **live = malloc(live_blocks * sizeof *live);
  for (long block = 0; block < live_blocks; block++) live[block] = malloc(16 + block % 48);
  pthread_barrier_wait(&ready);
  double start = cpu_nanoseconds();
  for (long round = 0; round < ROUNDS; round++) {
    char **block = &live[round % BUSY];
    free(*block);
    *block = memcpy(malloc(16 + round % 48), text, 16);
  }
  *(double *)result = (cpu_nanoseconds() - start) / ROUNDS;
  return live;
}

int main(int argc, char **argv) {
  int count = argc == 3 ? atoi(argv[2]) : 0;
  if (count < 1 || count > MOST_THREADS || (live_blocks = atol(argv[1])) < BUSY) return 2;
  pthread_t threads[MOST_THREADS];
  double results[MOST_THREADS], sum = 0;
  pthread_barrier_init(&ready, NULL, count);
  for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, &results[i]);
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL), sum += results[i];
  printf("%.1f\n", sum / count);
}
