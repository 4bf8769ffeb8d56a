// Digits are copied without their terminator, and parsed.
// expect: kind=overflow call=atoi access=read object=4 size=5
#include <stdlib.h>
#include <string.h>

int main(void) {
  char *year = malloc(4); // allocated
  memcpy(year, "2024-01-31", 4);
  int (*volatile parse)(const char *) = atoi;
  return parse(year) != 2024; // here
}
