// A worker blocks every signal. Its fault ends the process without running the program's handler.
// expect: kind=crash signal=SIGSEGV
// prints: died of 11
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void never_runs(int number) { _exit(0); }

static void *work(void *missing) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  *(volatile int *)missing = 1; // here
  return NULL;
}

int main(void) {
  if (!fork()) {
    signal(SIGSEGV, never_runs);
    pthread_create(&(pthread_t){0}, NULL, work, NULL);
    pause();
  }
  int status;
  wait(&status);
  printf("died of %d\n", WTERMSIG(status));
}
