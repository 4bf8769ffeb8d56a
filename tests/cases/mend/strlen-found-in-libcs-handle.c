// An FFI asks libc itself for a function that the compiler calls too.
// expect: kind=use-after-free access=read call=strlen object=6
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  size_t (*length)(const char *) = dlsym(dlopen("libc.so.6", RTLD_NOW), "strlen");
  char *word = strdup("hello"); // allocated
  free(word); // freed
  return !length(word) * 0; // here
}
