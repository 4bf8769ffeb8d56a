// One run sees only the damage.
// expect: kind=overflow access=write region=heap object=20 offset=20 detected=guard-page
// command: hunt
#include <stdlib.h>

int main(int count, char **arguments) {
  volatile int *slots = malloc(5 * sizeof(int)); // allocated
  for (int at = 0; at < 5 + count; at++) slots[at] = at; // here
  free((void *)slots);
}
