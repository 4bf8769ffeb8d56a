// A freed name is printed, after arguments of every class.
// expect: kind=use-after-free access=read call=printf region=heap object=7
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  char *name = strdup("kernel"); // allocated
  free(name); // freed
  printf("%d %f %Lf %d %d %d %d %d %.3s\n", 1, 2.0, 3.0L, 4, 5, 6, 7, 8, name); // here
}
