// The arguments of an upload are given to a download.
// expect: kind=wrong-direction call=cuMemcpyDtoH
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  cuMemcpyDtoH_v2(device_block(100), calloc(1, 100), 100); // here
}
