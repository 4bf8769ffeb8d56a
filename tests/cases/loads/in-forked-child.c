// A child has its parent's guards, and samples its own blocks.
// expect: kind=use-after-free access=read object=40
// expect: kind=overflow access=read object=48
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  volatile char *volatile inherited = malloc(40);
  free((void *)inherited);
  if (fork() == 0) {
    int sum = inherited[3];
    volatile char *volatile own = malloc(48);
    _exit(sum + own[48] == 1);
  }
  wait(NULL);
}
