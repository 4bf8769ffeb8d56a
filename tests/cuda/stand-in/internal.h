// What the stand-in driver's files share. It has one device, and is not thread-safe.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api.h"

#pragma GCC visibility push(hidden)

// Something that a stream does later. It runs only when the program waits, as if the device were slow.
struct Work {
  struct Work *next;
  // A gate has this, and holds its stream up until it says so.
  int (*is_open)(const struct Work *);
  void (*run)(const struct Work *);
  char *to;
  const char *from;
  size_t size;
  _Alignas(16) char parameters[1024];
};

struct Context {
  int references;
  unsigned flags;
  struct Stream *legacy;
};

struct Stream {
  struct Context *context;
  int is_blocking;
  struct Work *first, *last;
  size_t queued, finished;
  struct Stream *graph;
};

// The error that has killed the contexts, the one that a stray access will give, and the driver's version.
extern int fault, fault_status, version;

// For what would crash or hang the real driver.
static inline void die(const char *why) { puts(why), exit(1); }

struct Context *current_context(void);
struct Stream *create_stream(struct Context *context, unsigned flags);
void drop_streams(struct Context *context);
// The error of a call that spoils a capture in global mode, unless the thread has relaxed its own mode.
int is_forbidden(void);
int append(struct Stream *stream, struct Work work);
int enqueue(Handle stream, struct Work work);
int finish_stream(Handle stream);
int finish_all(void);
void drop_memory(struct Context *context);
// Between these the CPU stands in for the device: it reaches device memory, and pinned pages that are shut for it.
void open_memory(void);
void shut_memory(void);
// Whether a copy may use the range. Memory that the driver does not know passes as pageable host memory.
int is_usable(const void *address, size_t size);
void run_copy(const struct Work *work);
void run_set(const struct Work *work);
// Whether the range lies within one allocation, or within mappings that touch.
int is_allocated(const void *address, size_t size);
// Whether a kernel can reach the byte. If not, the context is dead from now on.
int reach(const void *address);
Handle module_of(const char *text);
// A twin's function, if the module is one.
Handle twin_in(Handle module, const char *name);
int is_twin(Handle function);
int launch_twin(Handle function, Handle stream, void **each);
// What a wait returns in place of this status.
int after_dump(int status);
void run_checker(const struct Work *work);
void run_witness(const struct Work *work);

#pragma GCC visibility pop
