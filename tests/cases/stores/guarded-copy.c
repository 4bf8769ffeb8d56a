// Under guard pages, a copy that reads too far is still one finding that names the call.
// expect: kind=overflow access=read call=memcpy region=heap size=100 object=32
// options: --guard
#include <stdlib.h>
#include <string.h>

int main(void) {
  static char copy[100];
  memcpy(copy, calloc(1, 32), sizeof copy); // here
}
