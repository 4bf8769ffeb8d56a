// An object from new is given to free.
// expect: kind=mismatched-free call=free region=heap object=8
// expect-32: kind=mismatched-free call=free region=heap object=4
#include <cstdlib>

int main() {
  long *volatile value = new long; // allocated
  free(value); // here
}
