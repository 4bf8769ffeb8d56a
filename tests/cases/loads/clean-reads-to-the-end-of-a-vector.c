// libc and optimised code read whole aligned words past a block's end, and the kernel is given generous limits.
// expect: clean
// flags: -O3
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <wchar.h>

static size_t use(char *text, size_t size, int *pipe) {
  memset(text, 'a', size - 1);
  text[size - 1] = 0;
  size_t sum = strlen(text) + strspn(text, "ab") + !strstr(text, "ab") + !strcasestr(text, "B") + !strrchr(text, 'b');
  sum += strcoll(text, text) + (char *)rawmemchr(text, 0) - text + snprintf(NULL, 0, "%s", text);
  typedef char vector __attribute__((vector_size(16)));
  vector last = *(volatile vector *)((uintptr_t)(text + size - 1) & -16);
  sum += last[0] == 'a';
  write(pipe[1], text, size);
  sum += syscall(SYS_read, pipe[0], text, 1 << 16);
  write(pipe[1], text, size);
  sum += readv(pipe[0], &(struct iovec){text, 1 << 16}, 1);
  write(pipe[1], text, size);
  sum += read(pipe[0], text, 1 << 16);
  free(text);
  return sum;
}

// Each line is a site of its own, so its block is guarded.
#define ONE(size) sum += use(malloc(size), size, ends);
#define FOUR(size) ONE(size) ONE(size + 1) ONE(size + 2) ONE(size + 3)
#define SIXTEEN(size) FOUR(size) FOUR(size + 4) FOUR(size + 8) FOUR(size + 12)

int main(void) {
  int ends[2];
  size_t sum = pipe(ends);
  SIXTEEN(1) SIXTEEN(17) SIXTEEN(57) SIXTEEN(4088)
  printf("%zu\n", sum);
}
