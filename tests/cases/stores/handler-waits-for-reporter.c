// A crash handler wakes a reporter thread and waits. That thread ends the process.
// expect: kind=crash signal=SIGSEGV
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static sem_t crashed;

static void on_fault(int number) {
  for (sem_post(&crashed);;) pause();
}

static void *report(void *unused) {
  sem_wait(&crashed);
  _exit(1);
}

int main(void) {
  sem_init(&crashed, 0, 0);
  pthread_create(&(pthread_t){0}, NULL, report, NULL);
  signal(SIGSEGV, on_fault);
  volatile int *volatile missing = NULL;
  *missing = 1; // here
}
