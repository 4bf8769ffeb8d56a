// putenv keeps its string, so a later program's environment has a freed one in it.
// expect: kind=use-after-free access=read call=execlp region=heap object=7
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  char *variable = strdup("MODE=1"); // allocated
  putenv(variable);
  free(variable); // freed
  if (fork() == 0) execlp("true", "true", NULL); // here
  wait(NULL);
}
