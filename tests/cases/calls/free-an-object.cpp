// An object from new is given to free.
// expect: kind=mismatched-free call=free region=heap object=8
#include <cstdlib>

int main() {
  long *volatile value = new long; // allocated
  free(value); // here
}
