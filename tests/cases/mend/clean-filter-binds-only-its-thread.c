// A filter that the kernel refuses binds nobody, and one thread's filter does not bind the others.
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

static void *allocate(void *unused) { return printf("%d\n", malloc(300 << 20) != NULL), NULL; }
static void *confine(void *unused) { return (void *)forbid(SYS_mmap, 0); }
static void in_thread(void *(*work)(void *)) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL), pthread_join(thread, NULL);
}

int main(void) {
  printf("%ld\n", forbid(SYS_mmap, 1 << 30));
  allocate(NULL);
  in_thread(confine);
  allocate(NULL);
  in_thread(allocate);
}
