// A green context holds the last reference to the primary one.
// expect: clean
// flags: -lcuda
#include "../../driver/kit.h"

int main(void) {
  for (int size = 3000; size > 0; size -= 1000) {
    Handle green;
    OK(cuGreenCtxCreate(&green, NULL, 0, 0));
    OK(cuCtxSetCurrent(green));
    load_kernels();
    OK(launch(store, NULL, device_block(size), 0, size));
    OK(cuCtxSynchronize());
    OK(cuGreenCtxDestroy(green));
  }
}
