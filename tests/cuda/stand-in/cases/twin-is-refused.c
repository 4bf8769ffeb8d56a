// The original runs when its twin cannot be launched, and its zones still tell.
// expect: kind=overflow access=write region=device object=100 size=20 kernel=store
// flags: -lcuda
#include "../../driver/kit.h"

void stand_in_run_twins(int refuse_their_launches);

int main(void) {
  stand_in_run_twins(1);
  start();
  OK(launch(store, NULL, device_block(100), 0, 120)); // here
  OK(cuCtxSynchronize());
}
