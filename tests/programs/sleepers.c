// One thread in each kind of blocking call. None may fail, end early or transfer less than it asked for.
// The timed waits repeat, and "timed out" is printed once each has ended twice. The rest end at SIGUSR1.
#define _GNU_SOURCE
#include <errno.h>
#include <fenv.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define MILLISECONDS 400
#define BYTES (1 << 20)
#define REQUIRE(condition) ((condition) ? (void)0 : (printf("%s: %s (%m)\n", __func__, #condition), exit(1)))
#define COUNT(array) (int)(sizeof array / sizeof *array)

static const struct timespec WAIT = {0, MILLISECONDS * 1000000};
static int epoll, never[2], streams[5][2];
static char content[BYTES], received[BYTES];
static atomic_int timed_out;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void in_usleep(void) { REQUIRE(usleep(1000 * MILLISECONDS) == 0); }
static void in_nanosleep(void) { REQUIRE(nanosleep(&WAIT, &(struct timespec){0}) == 0); }
static void in_poll(void) { REQUIRE(poll(&(struct pollfd){never[0], POLLIN}, 1, MILLISECONDS) == 0); }
static void in_ppoll(void) { REQUIRE(ppoll(NULL, 0, &WAIT, NULL) == 0); }
static void in_select(void) { REQUIRE(select(0, NULL, NULL, NULL, &(struct timeval){0, 1000 * MILLISECONDS}) == 0); }
static void in_epoll(void) { REQUIRE(epoll_wait(epoll, &(struct epoll_event){0}, 1, MILLISECONDS) == 0); }
static void in_epoll_pwait(void) { REQUIRE(epoll_pwait(epoll, &(struct epoll_event){0}, 1, MILLISECONDS, NULL) == 0); }
static void in_semaphore(void) {
  sem_t semaphore;
  struct timespec due;
  sem_init(&semaphore, 0, 0);
  clock_gettime(CLOCK_MONOTONIC, &due);
  due.tv_sec += (due.tv_nsec += WAIT.tv_nsec) / 1000000000, due.tv_nsec %= 1000000000;
  REQUIRE(sem_clockwait(&semaphore, CLOCK_MONOTONIC, &due) == -1 && errno == ETIMEDOUT);
}
static void (*const TIMED[])(void) = {in_usleep, in_nanosleep, in_poll,        in_ppoll,
                                      in_select, in_epoll,     in_epoll_pwait, in_semaphore};

static void *wait_again_and_again(void *index) {
  fesetround(FE_UPWARD);
  for (int round = 1;; round++) {
    double began = now();
    TIMED[(long)index]();
    volatile double third = 1;
    REQUIRE(now() - began >= MILLISECONDS - 0.01 && third / 3 > 1.0 / 3);
    if (round == 2 && ++timed_out == COUNT(TIMED)) puts("timed out");
  }
}

static void *in_pause(void *unused) { REQUIRE(!pause()); return unused; }
static void *in_read(void *unused) { REQUIRE(read(never[0], &unused, 1) == 1); return unused; }
static void *in_signalfd(void *unused) {
  sigset_t most;
  sigfillset(&most), sigdelset(&most, SIGUSR1);
  REQUIRE(!read(signalfd(-1, &most, 0), &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)));
  return unused;
}
static void *in_timed_receive(void *unused) {
  int pair[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
  setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1000}, sizeof(struct timeval));
  REQUIRE(recv(pair[0], &unused, 1, 0) == 1);
  return unused;
}
static void *(*const ENDLESS[])(void *) = {in_pause, in_read, in_signalfd, in_timed_receive};

static void *transfer(void *index) {
  struct iovec parts[] = {{content, 1000}, {content + 1000, BYTES - 1000}};
  int stream = streams[(long)index][0];
  switch ((long)index) {
    case 0: REQUIRE(write(stream, content, BYTES) == BYTES); break;
    case 1: REQUIRE(send(stream, content, BYTES, 0) == BYTES); break;
    case 2: REQUIRE(writev(stream, parts, 2) == BYTES); break;
    case 3: REQUIRE(sendmsg(stream, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) == BYTES); break;
    default: REQUIRE(recv(stream, received, BYTES, MSG_WAITALL) == BYTES && !memcmp(received, content, BYTES));
  }
  return NULL;
}

int main(void) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, NULL);
  setvbuf(stdout, NULL, _IONBF, 0);
  epoll = epoll_create1(0);
  REQUIRE(pipe(never) == 0);
  for (int index = 0; index < BYTES; index++) content[index] = index % 251;

  pthread_t thread, cancelled, transfers[COUNT(streams)];
  for (long index = 0; index < COUNT(TIMED); index++) {
    pthread_create(&thread, NULL, wait_again_and_again, (void *)index);
    if (index == 0) cancelled = thread;
  }
  for (int index = 0; index < COUNT(ENDLESS); index++) pthread_create(&thread, NULL, ENDLESS[index], NULL);
  for (long index = 0; index < COUNT(streams); index++) {
    socketpair(AF_UNIX, SOCK_STREAM, 0, streams[index]);
    pthread_create(&transfers[index], NULL, transfer, (void *)index);
  }
  REQUIRE(write(streams[4][1], content, 100) == 100);
  puts("ready");
  REQUIRE(sigwaitinfo(&all, NULL) == SIGUSR1);

  REQUIRE(write(streams[4][1], content + 100, BYTES - 100) == BYTES - 100);
  pthread_join(transfers[4], NULL);
  for (int index = 0; index < 4; index++) {
    REQUIRE(recv(streams[index][1], received, BYTES, MSG_WAITALL) == BYTES && !memcmp(received, content, BYTES));
    pthread_join(transfers[index], NULL);
  }
  // Cancellation has to unwind through a call that was resumed.
  REQUIRE(pthread_cancel(cancelled) == 0 && pthread_join(cancelled, NULL) == 0);
  puts("undisturbed");
}
