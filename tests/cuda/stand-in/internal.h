// What the stand-in driver's files share. It has one device and one context, and is not thread-safe.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "api.h"

#pragma GCC visibility push(hidden)

// Something that a stream does later. It runs only when the program waits, as if the device were slow.
struct Work {
  struct Work *next;
  void (*run)(const struct Work *);
  char *to;
  const char *from;
  size_t size;
  _Alignas(16) char parameters[1024];
};

extern int fault;

int enqueue(Handle stream, struct Work work);
int finish_stream(Handle stream);
int finish_all(void);
void drop_memory(void);
// Whether the range lies within one allocation, or within mappings that touch.
int is_allocated(const void *address, size_t size);
// Whether a kernel can reach the byte. If not, the context is dead from now on.
int reach(const void *address);
void run_checker(const struct Work *work);

#pragma GCC visibility pop
