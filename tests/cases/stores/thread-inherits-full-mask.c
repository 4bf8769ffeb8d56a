// A pool blocks every signal around pthread_create, and its worker uses up its stack.
// expect: kind=stack-exhaustion cycle=descend
#include <pthread.h>
#include <signal.h>

static int descend(int depth) {
  volatile char frame[256] = {1};
  return descend(depth + 1) + frame[0];
}

static void *work(void *unused) { return (void *)(long)descend(0); }

int main(void) {
  sigset_t all, before;
  pthread_t worker;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_create(&worker, NULL, work, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_join(worker, NULL);
}
