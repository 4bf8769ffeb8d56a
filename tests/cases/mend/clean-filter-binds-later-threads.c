// A filter binds the threads that its own thread starts later, and all threads if it is synchronised.
// Neither call here is one that the program makes; cutrace would, when a thread starts or ends.
// expect: clean
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static long forbid(int number, int flags) {
  struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1),
    BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){4, rules});
}

static pthread_barrier_t confined;

static void *work(void *waits) {
  if (waits) pthread_barrier_wait(&confined);
  for (int i = 0; i < 100000; i++) free(malloc(i % 100));
  return (void *)(long)access("/", F_OK);
}

int main(void) {
  pthread_t earlier, later;
  pthread_barrier_init(&confined, NULL, 2);
  pthread_create(&earlier, NULL, work, &confined);
  printf("%ld\n", forbid(SYS_sigaltstack, 0));
  pthread_create(&later, NULL, work, NULL), pthread_join(later, NULL);
  // This puts the first filter on the earlier thread as well.
  printf("%ld\n", forbid(SYS_gettid, SECCOMP_FILTER_FLAG_TSYNC));
  pthread_barrier_wait(&confined), pthread_join(earlier, NULL);
}
