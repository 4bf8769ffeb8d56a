// Under guard pages, a read that the kernel would cut short is still a finding.
// expect: kind=overflow call=read object=16
// options: --guard
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int main() {
  char *p = malloc(16);
  int fd = open("/dev/zero", 0);
  read(fd, p, 64); // here
}
