// _Fork runs no handlers, and gVisor wipes no page. The child's first call still gives its own finding.
// expect: kind=overflow call=strcpy region=heap object=8
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  char *name = malloc(8); // allocated
#if __GLIBC_PREREQ(2, 34)
  pid_t child = _Fork();
#else
  pid_t child = syscall(SYS_fork);
#endif
  if (child == 0) {
    strcpy(name, "0123456789"); // here
    _exit(0);
  }
  return wait(NULL) != child;
}
