// A call's only argument is the last word before an inaccessible page.
// expect: clean
#include <stdio.h>
#include <sys/mman.h>

enum { BYTES = 64 << 10 };

int main(void) {
  char *stack = mmap(NULL, BYTES + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(stack + BYTES, 4096, PROT_NONE);
  const char **argument = (const char **)(stack + BYTES) - 1;
  *argument = "at the end";
  asm volatile("xchg %0, %%esp; call *%1; xchg %0, %%esp" ::"S"(argument), "D"(puts) : "eax", "ecx", "edx", "memory");
}
