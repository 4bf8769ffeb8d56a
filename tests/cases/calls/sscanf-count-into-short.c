// %n stores an int into a short. The second one is never reached.
// expect: kind=overflow call=sscanf access=write object=2 size=4
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  short *used = malloc(sizeof *used); // allocated
  char *unreached = malloc(1);
  int number;
  sscanf("12 apples", "%d%n pears%n", &number, used, unreached); // here
  free(used);
  free(unreached);
}
