// A helper that a shell starts, after the environment was cleared, overflows.
// expect: kind=overflow access=write call=strcpy region=heap size=7 object=4
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  if (argc > 1) return !strcpy(malloc(4), argv[1]); // here
  clearenv();
  return system("./case helper");
}
