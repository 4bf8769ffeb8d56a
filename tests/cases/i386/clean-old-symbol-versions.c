// Calls glibc 2.0's functions, whose streams, attributes and limits differ from today's.
// expect: clean
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)
#define OLD(name) extern __typeof__(name) old_##name; __asm__(".symver old_" #name ", " #name "@GLIBC_2.0")

OLD(dlopen);
OLD(fopen);
OLD(getrlimit);
OLD(popen);
OLD(pthread_attr_init);
OLD(pthread_create);
OLD(realpath);

static void *nothing(void *result) { return result; }

int main(void) {
  struct rlimit limit;
  CHECK(!old_getrlimit(RLIMIT_CPU, &limit));
  printf("%lx\n", limit.rlim_max);
  CHECK(!getrlimit(RLIMIT_CPU, &limit));
  printf("%lx\n", limit.rlim_max);

  CHECK(old_dlopen("libm.so.6", 0) && !dlopen("libm.so.6", 0));
  CHECK(!old_realpath(".", NULL) && errno == EINVAL && realpath(".", NULL));
  CHECK(old_fopen("/dev/null", "r")->_vtable_offset && !fopen("/dev/null", "r")->_vtable_offset);
  CHECK(old_popen("true", "r")->_vtable_offset && !popen("true", "r")->_vtable_offset);

  // The old attributes end before the stack's size.
  pthread_attr_t attributes;
  pthread_t thread;
  memset(&attributes, 0x7f, sizeof attributes);
  CHECK(!old_pthread_attr_init(&attributes) && !old_pthread_create(&thread, &attributes, nothing, NULL));
  CHECK(!pthread_join(thread, NULL));
}
