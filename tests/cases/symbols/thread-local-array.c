// Each thread overruns a thread-local array.
// expect: kind=overflow call=strcpy region=global name=label object=8 size=11
// expect: kind=overflow call=memset region=global name=counts object=16 size=20
#include <pthread.h>
#include <string.h>

__thread char first[64], label[8], between[64];
__thread int counts[4], last[16];

static void *work(void *unused) {
  memset(counts, 0, sizeof counts);
  return memset(counts, 0, 5 * sizeof *counts);
}

int main(void) {
  pthread_t thread;
  strcpy(label, "0123456");
  strcpy(label, "0123456789");
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}
