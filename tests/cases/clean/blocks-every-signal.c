// Blocks every signal, and looks at the mask from everywhere that it can be seen or inherited.
// expect: clean
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static sigset_t all, none;
static char *page;

static void print(const char *where, sigset_t *set) {
  printf("%s: %lx\n", where, *(unsigned long *)set);
  fflush(stdout);
}

static void *show(void *where) {
  sigset_t now;
  pthread_sigmask(SIG_BLOCK, NULL, &now);
  print(where, &now);
  return NULL;
}

static void change(int how, int number, char *where) {
  sigset_t one = none, before;
  sigaddset(&one, number);
  sigprocmask(how, &one, &before);
  print("before", &before);
  show(where);
}

static void show_in_handler(int number) { show("handler"); }
static void open_page(int number) { mprotect(page, 1, PROT_READ | PROT_WRITE); }

static void survive_fault(void) {
  page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *(volatile char *)page = 1;
  show("survived");
}

int main(int argc, char **argv) {
  if (argc > 1) {
    unsigned long real;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &real, 8);
    printf("%s: %lx, ignores SIGFPE: %d\n", argv[1], real, signal(SIGFPE, SIG_DFL) == SIG_IGN);
    return 0;
  }
  sigfillset(&all);
  signal(SIGFPE, SIG_IGN);
  raise(SIGFPE);
  signal(SIGSEGV, open_page);
  struct sigaction action = {.sa_handler = show_in_handler, .sa_mask = all};
  sigaction(SIGUSR1, &action, NULL);
  sigaction(SIGUSR1, NULL, &action);
  print("action", &action.sa_mask);
  raise(SIGUSR1);
  survive_fault();

  sigjmp_buf place;
  if (!sigsetjmp(place, 1)) {
    sigprocmask(SIG_BLOCK, &all, NULL);
    siglongjmp(place, 1);
  }
  survive_fault();
  sigprocmask(SIG_SETMASK, &all, NULL);
  if (!sigsetjmp(place, 1)) {
    sigprocmask(SIG_SETMASK, &none, NULL);
    siglongjmp(place, 1);
  }
  show("jumped");
  change(SIG_UNBLOCK, SIGUSR2, "but one");
  change(SIG_UNBLOCK, SIGABRT, "but two");
  change(SIG_BLOCK, SIGABRT, "but one again");
  change(SIG_UNBLOCK, SIGSEGV, "but faults");
  survive_fault();
  change(SIG_BLOCK, SIGSEGV, "faults again");
  sigrelse(SIGSEGV);
  survive_fault();
  sigprocmask(SIG_BLOCK, &all, NULL);
  static char stack[1 << 16];
  ucontext_t here, task;
  getcontext(&task);
  print("context", &task.uc_sigmask);
  sigdelset(&task.uc_sigmask, SIGSEGV);
  task.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  task.uc_link = &here;
  makecontext(&task, survive_fault, 0);
  swapcontext(&here, &task);
  sigprocmask(SIG_BLOCK, &all, NULL);
  printf("%d %d\n", sigprocmask(99, &all, NULL), pthread_sigmask(99, &all, NULL));

  pthread_t thread;
  pthread_create(&thread, NULL, show, "thread");
  pthread_join(thread, NULL);
  if (!fork()) show("forked"), execl(argv[0], argv[0], "exec", NULL);
  wait(NULL);
  if (!vfork()) execl(argv[0], argv[0], "vfork", NULL);
  wait(NULL);
  posix_spawn(&(pid_t){0}, argv[0], NULL, NULL, (char *[]){argv[0], "spawn", NULL}, environ);
  wait(NULL);
  system("grep -E 'Sig(Blk|Ign)' /proc/self/status");
  execl("/missing", "missing", NULL);
  show("after a failed exec");

  // The very mask that stands for a full one.
  sigset_t some = all;
  for (int *number = (int[]){SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, 0}; *number; number++) sigdelset(&some, *number);
  sigprocmask(SIG_SETMASK, &some, NULL);
  survive_fault();
}
