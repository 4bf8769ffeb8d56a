// One local array is larger than the stack.
// expect: kind=stack-exhaustion
// flags: -O0
#include <stddef.h>

int fill(void) {
  volatile char grid[512 << 20];
  grid[0] = 1;
  return grid[0];
}

int main(void) { return fill(); }
