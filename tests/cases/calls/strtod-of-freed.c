// A field is parsed after its line was freed.
// expect: kind=use-after-free call=strtod access=read
#include <stdlib.h>
#include <string.h>

int main(void) {
  char *line = strdup("price=1.5");
  char *field = strchr(line, '=') + 1;
  free(line); // freed
  return strtod(field, NULL) > 2; // here
}
