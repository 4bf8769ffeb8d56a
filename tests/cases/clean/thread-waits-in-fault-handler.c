// A runtime stops one thread at a protected page, and two have jumped out of a null load's handler.
// Then it fails for its own reasons.
// expect: clean
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static __thread sigjmp_buf recovery;
static _Atomic int asleep;

static void sleep_for_ever(void) {
  for (asleep++;;) pause();
}

static void on_fault(int number, siginfo_t *info, void *context) {
  if (info->si_code == SEGV_MAPERR) siglongjmp(recovery, 1);
  sleep_for_ever();
}

__attribute__((noinline)) static void sleep_over_old_frames(void) {
  volatile char untouched[1 << 15];
  untouched[0] = 0;
  sleep_for_ever();
}

// With an address of 1, the jump leaves the signal blocked.
static void *load(void *address) {
  if (!sigsetjmp(recovery, !address)) *(volatile char *)address;
  sleep_over_old_frames();
}

int main(void) {
  if (!fork()) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    pthread_create(&(pthread_t){0}, NULL, load, NULL);
    pthread_create(&(pthread_t){0}, NULL, load, (void *)1);
    pthread_create(&(pthread_t){0}, NULL, load, mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    while (asleep < 3) usleep(1000);
    exit(3);
  }
  int status;
  wait(&status);
  printf("%d\n", WEXITSTATUS(status));
}
