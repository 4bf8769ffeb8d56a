// On the stand-in driver: a heap a thousand times the size of the device's memory, and a kernel that strays.
#include "../cuda/driver/kit.h"

void stand_in_run_twins(int refuse_their_launches);

__attribute__((noipa)) char *make_weights(void) { return device_block(60000); }
__attribute__((noipa)) char *make_batch(void) { return device_block(4000); }
__attribute__((noipa)) void *read_data_set(void) { return calloc(64, 1 << 20); }

// The same kernel as the kit's, with the lines that -lineinfo would give it.
static void load_store_with_lines(void) {
  Handle module;
  OK(cuModuleLoadData(&module, ".version 6.3\n.target sm_50\n.address_size 64\n.file 1 \"" __FILE__ "u\"\n"
      KERNEL("store", "", "\n.loc 1 4 5\nst.u8 [at], 1;")));
  OK(cuModuleGetFunction(&store, module, "store"));
}

int main(void) {
  stand_in_run_twins(0);
  start();
  load_store_with_lines();
  char *data = read_data_set(), *weights = make_weights();
  for (int step = 0; step < 8; step++) {
    char *batch = make_batch();
    OK(cuMemcpyHtoD_v2(batch, data, 4000));
    OK(launch(load, NULL, weights, 0, 100));
    OK(launch(store, NULL, batch, 0, step == 5 ? 4004 : 4000));
    OK(cuCtxSynchronize());
    OK(cuMemFree_v2(batch));
  }
}
