// The stand-in for PyTorch's pool. Link with -lc10_cuda -lc10.
#include <stddef.h>

// How it reports its tensors. The last two stand for versions that cutrace does not know.
enum Manner { AS_PYTORCH, SILENT, DOUBLES_SIZES };

void pool_behave(enum Manner manner);
// Null when the device is full.
char *tensor(size_t size);
void free_tensor(char *start);
void pool_empty_cache(void);
size_t pool_allocated(void);
// The sum of the changes that have reached libc10.
long profiler_bytes(void);
