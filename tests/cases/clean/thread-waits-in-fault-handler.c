// A runtime stops one thread at a protected page, and another has survived a null load. Then it fails for its own reasons.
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
  if (!info->si_addr) siglongjmp(recovery, 1);
  sleep_for_ever();
}

static void *load(void *address) {
  if (!sigsetjmp(recovery, 1)) *(volatile char *)address;
  volatile char deeper[1 << 14];
  deeper[0] = 0;
  sleep_for_ever();
}

int main(void) {
  if (!fork()) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    pthread_create(&(pthread_t){0}, NULL, load, NULL);
    pthread_create(&(pthread_t){0}, NULL, load, mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    while (asleep < 2) usleep(1000);
    exit(3);
  }
  int status;
  wait(&status);
  printf("%d\n", WEXITSTATUS(status));
}
