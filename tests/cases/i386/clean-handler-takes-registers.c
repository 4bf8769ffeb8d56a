// A handler without SA_SIGINFO gets the registers by value, and steps over the faulting instruction through them.
// expect: clean
#include <signal.h>
#include <stdio.h>

static void skip(int number, volatile struct sigcontext registers) {
  registers.eax = registers.cr2 + number;
  registers.eip += 2;
}

int main(void) {
  signal(SIGSEGV, (void (*)(int))skip);
  for (int address = 100; address < 400; address += 100) {
    int value;
    asm volatile("mov (%%ecx), %%eax" : "=a"(value) : "c"(address));
    printf("%d\n", value);
  }
}
