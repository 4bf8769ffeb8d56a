// Before gcc 4.6 a C program had frame pointers and no unwind tables. They give its stacks and its frames' ends.
// expect: kind=overflow access=write call=strcpy region=stack
// options: --on-error clamp
// flags: -fno-asynchronous-unwind-tables -fno-omit-frame-pointer -fno-inline -fno-pie -no-pie
#include <string.h>

static void copy(char *to) { strcpy(to, "a text that runs on over the saved registers and the return address"); }

static int hold(void) {
  char name[16];
  copy(name);
  return name[0];
}

int main(void) {
  return hold() != 'a'; // here
}
