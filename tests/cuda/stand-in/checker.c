// Runs the real checker kernel's source on the CPU, as warps of one thread.
#include "internal.h"

#define FUNCTION static inline
#define WARP 1
#define MEMBER 0u
#define PEER(value, distance) (value)
#define ANY(condition) (condition)
#define MEET()
#define LOAD_PAIR(address, low, high) (reach((void *)(address)) ? (low = ((u64 *)(address))[0], high = ((u64 *)(address))[1]) : (low = high = 0))
#define atomicCAS __sync_val_compare_and_swap
#define atomicExch __sync_lock_test_and_set
#define __threadfence()
#define __threadfence_system()
#include "../../../interpose/src/cuda/zones/checker.cu"

_Static_assert(sizeof(struct Parameters) == 1008, "the size that control.c copies");

void run_checker(const struct Work *work) {
  const struct Parameters *parameters = (const void *)work->parameters;
  const struct Header *header = &parameters->header;
  for (u32 job = 0; job < header->orders + header->entries; job++) serve(header, parameters->orders, job);
  if (!fault) mark(header, header->board->done[header->timeline]);
}

void run_witness(const struct Work *work) { witness(*(const struct Question *)work->parameters); }
