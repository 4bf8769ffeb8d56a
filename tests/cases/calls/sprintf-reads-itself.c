// sprintf appends by reading its own destination.
// expect: kind=overlap call=sprintf
// prints: one two
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  char *list = strcpy(malloc(32), "one");
  sprintf(list, "%s two", list); // here
  puts(list);
}
