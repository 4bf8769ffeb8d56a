// Blocks of every kind stay while many short-lived ones come and go. tests/wrapped.rs reads its profile.
// expect: clean
// flags: -lcuda
#include <signal.h>

#include "kit.h"

int cuMemHostRegister_v2(void *address, size_t size, unsigned flags);
int cuMemUnmap(char *address, size_t size);

#define APART __attribute__((noinline)) static
enum { PIECE = 2 << 20 };
static char *kept[3], *mapped, *pinned, *managed;
static _Alignas(4096) char registered[4096];

APART void weights(void) {
  for (int each = 0; each < 3; each++) kept[each] = device_block(3000);
}

APART void segment(void) {
  OK(cuMemAddressReserve(&mapped, 2 * PIECE, 0, NULL, 0));
  for (int piece = 0; piece < 2; piece++) {
    Handle memory;
    OK(cuMemCreate(&memory, PIECE, &(struct MemoryProperties){1, 0, 1, 0}, 0));
    OK(cuMemMap(mapped + piece * PIECE, PIECE, 0, memory, 0));
  }
}

APART void staging(void) {
  OK(cuMemAllocHost_v2(&pinned, 500));
  OK(cuMemHostRegister_v2(registered, sizeof registered, 0));
}

APART void shared(void) { OK(cuMemAllocManaged(&managed, 700, 1)); }

int main(int count, char **words) {
  start();
  weights(), segment(), staging(), shared();
  // No host call comes between these.
  for (int round = 0; round < 12000; round++) OK(cuMemcpyHtoD_v2(kept[0] + round % 1000, pinned, 1 + round % 400));
  for (int round = 0; round < 100; round++) OK(cuMemFree_v2(device_block(100 + round)));
  OK(cuMemFree_v2(kept[1]));
  OK(cuMemUnmap(mapped, PIECE));
  if (count > 1 && !strcmp(words[1], "kill")) raise(SIGKILL);
}
