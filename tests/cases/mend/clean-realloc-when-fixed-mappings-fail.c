// The kernel refuses every mapping at a fixed address, as it does at its limit on mappings. realloc keeps the content.
// expect: clean
// prints: kept
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, field))
#define REFUSE(call, flag) \
  LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 3), LOAD(args[3]), BPF_JUMP(BPF_JMP | BPF_JSET, flag, 0, 1), \
  BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOMEM)

int main(void) {
  struct sock_filter rules[] = {REFUSE(SYS_mremap, MREMAP_FIXED), REFUSE(SYS_mmap, MAP_FIXED), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  size_t size = 4 << 20;
  char *block = memset(malloc(size), 7, size);
  prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
  if (prctl(PR_SET_SECCOMP, 2L, &(struct sock_fprog){sizeof rules / sizeof *rules, rules})) return 1;
  block = realloc(block, 4 * size);
  for (size_t i = 0; i < size; i++) if (block[i] != 7) return 1;
  puts("kept");
}
