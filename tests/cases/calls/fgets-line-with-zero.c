// The line is too long for its block, although the string that it starts with is not.
// expect: kind=overflow call=fgets object=8 size=14
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  FILE *input = fmemopen("ab\0cdefghijk\n", 13, "r");
  char *line = malloc(8);
  fgets(line, 100, input); // here
  free(line);
}
