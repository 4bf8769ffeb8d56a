// The call takes its target straight from the freed block, and there are no guards.
// expect: kind=use-after-free access=read region=heap object=32
// options: --sampling 0
// flags: -O2
#include <stdio.h>
#include <stdlib.h>

struct timer { char name[32 - sizeof(void *)]; int (*fire)(const char *); };

int main(void) {
  struct timer *volatile timer = malloc(sizeof *timer); // allocated
  timer->fire = puts;
  free(timer); // freed
  return timer->fire("late") + 1; // here
}
