// Code without unwind tables keeps a pointer into a buffer in ebp, where an earlier call has left a frame's remains.
// expect: clean
// flags: -fno-asynchronous-unwind-tables -fomit-frame-pointer -fno-inline -fno-pie -no-pie
#include <stdio.h>
#include <string.h>

static void *return_address(void) { return __builtin_return_address(0); }

static int clear(void) {
  void *words[32];
  words[16] = words + 24;
  words[17] = return_address();
  asm volatile("push %%ebp; lea 64(%0), %%ebp; push $128; push $0; push %0; call memset; add $12, %%esp; pop %%ebp"
               ::"S"(words) : "eax", "ecx", "edx", "memory");
  return !words[17];
}

int main(void) { printf("%d\n", clear()); }
