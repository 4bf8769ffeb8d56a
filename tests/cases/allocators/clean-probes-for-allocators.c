// Libraries look for jemalloc's and mimalloc's calls, and use them if they are there.
// expect: clean
// flags: -ldl
// prints: 0 0
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

void *mallocx(size_t, int) __attribute__((weak));

int main(void) { printf("%d %d\n", mallocx != NULL, dlsym(RTLD_DEFAULT, "mi_malloc") != NULL); }
