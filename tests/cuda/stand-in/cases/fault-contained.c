// Error 226 ends a context as an illegal address does.
// expect: kind=device-fault kernel=store
// prints: done
// flags: -lcuda
#include "../../driver/kit.h"

int main(void) {
  start();
  stand_in_fail_with(226);
  launch(store, NULL, device_block(100), 1L << 40, (1L << 40) + 1); // here
  GIVES(226, cuCtxSynchronize());
  puts("done");
}
