// What Rust's standard library and gcc's unwinder take from a newer glibc than 2.28. scripts/package links these
// private definitions into the 32-bit library.
#include <sys/syscall.h>

#pragma GCC visibility push(default)
int __xstat64(int layout, const char *path, void *status);
int __fxstat64(int layout, int file, void *status);
#pragma GCC visibility pop

enum { STATUS_LAYOUT = 3 };

int stat64(const char *path, void *status) { return __xstat64(STATUS_LAYOUT, path, status); }

int fstat64(int file, void *status) { return __fxstat64(STATUS_LAYOUT, file, status); }

int gettid(void) {
  int id;
  __asm__("int $0x80" : "=a"(id) : "a"(SYS_gettid));
  return id;
}

// The unwinder never runs, since a panic aborts.
int _dl_find_object(void *address, void *found) { return -1; }
