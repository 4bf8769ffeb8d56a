// Rounding up does nothing to malloc's pointer. At an exact end it sends the last loads into the guard.
// expect: clean
// command: hunt
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  volatile int *values = (int *)(((uintptr_t)calloc(9, sizeof(int)) + 15) & ~(uintptr_t)15);
  int total = 0;
  for (int at = 0; at < 9; at++) total += values[at];
  printf("%d\n", total);
}
