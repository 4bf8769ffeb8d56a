// A store lands in the middle of a freed page-sized block, which is then reused.
// expect: kind=use-after-free access=write region=heap offset=3000 object=4000
#include <stdlib.h>

int main(void) {
  volatile char *page = malloc(4000); // allocated
  free((void *)page); // freed
  page[3000] = 1;
  for (int i = 0; i < 2000; i++) free(malloc(4000));
}
