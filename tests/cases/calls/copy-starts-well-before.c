// A copy starts eight elements before an array, where another block of its size has been.
// expect: kind=underflow access=write call=memcpy region=heap offset=-32 object=400
#include <stdlib.h>
#include <string.h>

int main(void) {
  static int source[100];
  free(malloc(400));
  int *values = malloc(400); // allocated
  memcpy(values - 8, source, sizeof source); // here
  free(values);
}
