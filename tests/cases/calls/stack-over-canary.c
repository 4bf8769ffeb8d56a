// A copy in a stripped program reaches the stack protector's canary, and no saved register.
// expect: kind=overflow access=write call=strcpy region=stack size=30
// flags: -O2 -fstack-protector-strong -s
#include <stdio.h>
#include <string.h>

__attribute__((noipa)) static void greet(const char *name) {
  char field[24];
  strcpy(field, name);
  puts(field);
}

int main(void) { greet("twenty-nine characters of it."); }
