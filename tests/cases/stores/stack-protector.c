// Plain stores smash the stack protector's canary.
// expect: kind=crash signal=SIGABRT
// flags: -fstack-protector-all
#include <stddef.h>

__attribute__((noipa)) static void clear(int count) {
  char row[16];
  for (int i = 0; i < count; i++) ((volatile char *)row)[i] = 1;
} // here

int main(void) { clear(32); }
