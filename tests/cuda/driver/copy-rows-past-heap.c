// A 2D copy's last rows lie past the host image.
// expect: kind=overflow access=read call=cuMemcpy2D region=heap object=1000 size=1252
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *host = calloc(10, 100); // allocated
  struct Copy2d copy = {{.memory = 1, .host = host, .pitch = 128}, {.memory = 2, .device = device_block(1280), .pitch = 128}, 100, 10};
  cuMemcpy2D_v2(&copy); // here
}
