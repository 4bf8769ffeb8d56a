// getpwuid_r is told that a freed block is its buffer.
// expect: kind=use-after-free access=write call=getpwuid_r region=heap object=1024
#include <pwd.h>
#include <stdlib.h>

int main(void) {
  struct passwd entry, *found;
  char *buffer = malloc(1024); // allocated
  getpwuid_r(0, &entry, buffer, 1024, &found);
  free(buffer); // freed
  getpwuid_r(0, &entry, buffer, 1024, &found); // here
}
