// A fault's signal that is sent while every signal is blocked waits, like any other.
// expect: clean
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t all, none;
static int ends[2];
static volatile sig_atomic_t handled;

static void count(int number) { handled++; }

static void *read_byte(void *unused) {
  printf("read %zd\n", read(ends[0], &(char){0}, 1));
  return NULL;
}

static void *take(void *unused) {
  siginfo_t info;
  while (sigwaitinfo(&all, &info) < 0) {}
  printf("took %d, code %d, from us: %d\n", info.si_signo, info.si_code, info.si_pid == getpid());
  return NULL;
}

int main(void) {
  sigfillset(&all);
  sigdelset(&all, SIGCHLD);
  pipe(ends);
  for (int *number = (int[]){SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, 0}; *number; number++) {
    pthread_t reader, taker;
    sigset_t pending;
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    pthread_create(&reader, NULL, read_byte, NULL);
    usleep(5000);
    kill(getpid(), *number);
    usleep(5000);
    pthread_create(&taker, NULL, take, NULL);
    pthread_join(taker, NULL);
    write(ends[1], "", 1);
    pthread_join(reader, NULL);

    pthread_sigmask(SIG_SETMASK, &all, NULL);
    raise(*number);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    sigpending(&pending);
    struct signalfd_siginfo info;
    read(signalfd(-1, &all, 0), &info, sizeof info);
    printf("pending: %d, read %d\n", sigismember(&pending, *number), info.ssi_signo);

    signal(*number, count);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    raise(*number);
    printf("handled %d", handled);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    printf(", then %d", handled);

    pthread_sigmask(SIG_SETMASK, &all, NULL);
    if (!fork()) usleep(10000), kill(getppid(), *number), _exit(0);
    sigsuspend(&none);
    printf(", then %d\n", handled);
    wait(NULL);
  }
}
