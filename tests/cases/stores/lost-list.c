// A list loses its head: one leak, not one for each node and name.
// expect: kind=leak region=heap object=16
// expect-32: kind=leak region=heap object=8
// options: --leaks
#include <stdlib.h>
#include <string.h>

struct node { struct node *next; char *name; } *volatile head;

int main(void) {
  for (int i = 0; i < 5; i++) {
    struct node *node = malloc(sizeof *node); // allocated
    *node = (struct node){head, strdup("a name")};
    head = node;
  }
  head = NULL;
}
