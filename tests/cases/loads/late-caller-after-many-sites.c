// As in an interpreter, thousands of sites keep their blocks for good before the faulty code runs.
// expect: kind=use-after-free access=read object=72
// flags: -O0
#include <stdlib.h>

#define FOUR(x) x x x x
#define MANY(x) FOUR(FOUR(FOUR(x)))

static void *volatile kept;

static void allocate(void) { kept = malloc(24); }
static void make_object(void) { allocate(); }
static void run_function(void) { MANY(make_object();) }

int main(void) {
  MANY(run_function();)
  volatile long *volatile settings = calloc(1, 72); // allocated
  free((void *)settings); // freed
  return *settings == 1; // here
}
