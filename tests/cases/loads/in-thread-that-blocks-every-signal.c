// The thread carries on with the mask that it had, and the program's own handlers hear of nothing.
// expect: kind=use-after-free access=read object=24
// expect: kind=use-after-free access=write object=24
// prints: still blocked
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void give_up(int signal) { _exit(signal); }

static void *work(void *unused) {
  sigset_t all, now;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  volatile int *volatile job = malloc(24); // allocated
  free((void *)job); // freed
  int seen = job[0];
  job[1] = seen;
  pthread_sigmask(SIG_BLOCK, NULL, &now);
  if (sigismember(&now, SIGTRAP) && sigismember(&now, SIGSEGV) && sigismember(&now, SIGUSR1)) puts("still blocked");
  return unused;
}

int main(void) {
  signal(SIGSEGV, give_up);
  signal(SIGTRAP, give_up);
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}
