// The program calls exit itself. One block is still held in a register or a live frame, and the other is lost.
// options: --leaks
// flags: -O2
// expect: kind=leak object=77
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static void stop(int count) { if (count) exit(0); }

int main(int count, char **arguments) {
  char *volatile lost = malloc(77); // allocated
  lost = NULL;
  char *held = malloc(99);
  stop(count);
  puts(held);
}
