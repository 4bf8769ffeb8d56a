// No register points to the freed node any more when the program crashes, and there are no guards.
// expect: kind=use-after-free access=read region=heap object=48
// skip-32: there the fill has too few bits to name its block
// options: --sampling 0
// flags: -O2
#include <stdlib.h>

struct node { struct node *next; char rest[48 - sizeof(void *)]; };

__attribute__((noinline)) static int length(struct node *node) {
  int count = 0;
  for (; node; node = node->next) count++; // here
  return count;
}

int main(void) {
  struct node *head = NULL, *volatile chosen = NULL;
  for (int i = 0; i < 1000; i++) {
    struct node *node = malloc(sizeof *node); // allocated
    node->next = head, head = node;
    if (i == 500) chosen = node;
  }
  free(chosen); // freed
  for (int i = 0; i < 1000; i++) {
    void *volatile other = malloc(40);
    free(other);
  }
  return length(head);
}
