// A stray store is followed by an exec.
// expect: kind=overflow object=10 offset=10
#define _GNU_SOURCE
#include <stdlib.h>
#include <unistd.h>

int main() {
  volatile char *p = malloc(10);
  p[10] = 0;
  execl("/bin/true", "true", NULL);
}
