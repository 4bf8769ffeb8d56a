// A copy overruns one field of a heap block, which only the fortified call knows.
// expect: kind=overflow access=write call=strcpy region=heap size=12 object=8
// flags: -O2 -D_FORTIFY_SOURCE=2
#include <stdlib.h>
#include <string.h>

struct user { char name[8]; long rights[4]; } *volatile kept;

int main(void) {
  struct user *user = kept = malloc(sizeof *user); // allocated
  const char *volatile name = "maintainers";
  strcpy(user->name, name); // here
}
