// Preemptive green threads: a handler that asks for a signal stack, in a program that has none, switches
// contexts and leaves its frame behind. It happens on the main thread and on another, and ends with a checked jump.
// expect: clean
// flags: -D_FORTIFY_SOURCE=2
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

enum { TASKS = 3, ROUNDS = 4, STACK = 1 << 16 };
static ucontext_t tasks[TASKS];
static sigjmp_buf way_out;
static int running, preemptions;

static void preempt(int number) {
  volatile int mine = running, turn = preemptions++;
  running = (running + 1) % TASKS;
  swapcontext(&tasks[mine], &tasks[running]);
  printf("task %d is back from turn %d\n", mine, turn);
}

static void leave(int number) { siglongjmp(way_out, 1); }

static void task(void) {
  for (;;) raise(running == 1 ? SIGUSR1 : SIGABRT);
}

static void *schedule(void *unused) {
  running = 0;
  for (int i = 1; i < TASKS; i++) {
    getcontext(&tasks[i]);
    tasks[i].uc_stack = (stack_t){.ss_sp = malloc(STACK), .ss_size = STACK};
    makecontext(&tasks[i], task, 0);
  }
  for (int i = 0; i < ROUNDS; i++) raise(SIGUSR1);
  if (!sigsetjmp(way_out, 1)) raise(SIGUSR2);
  return NULL;
}

int main(void) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = preempt, .sa_flags = SA_ONSTACK}, NULL);
  sigaction(SIGABRT, &(struct sigaction){.sa_handler = preempt, .sa_flags = SA_ONSTACK}, NULL);
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = leave, .sa_flags = SA_ONSTACK}, NULL);
  schedule(NULL);
  // The second thread's stack lies below a signal stack that the first has left.
  for (int i = 1; i <= 2; i++) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, i * (64 << 20));
    pthread_create(&thread, &attributes, schedule, NULL);
    pthread_join(thread, NULL);
  }
}
