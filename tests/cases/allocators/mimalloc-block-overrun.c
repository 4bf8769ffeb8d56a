// A block from mimalloc's own call has exact bounds.
// expect: kind=overflow access=write call=strcpy region=heap object=5
// flags: -lmimalloc
#include <mimalloc.h>
#include <string.h>

int main(void) {
  char *word = mi_malloc(5); // allocated
  strcpy(word, "hello"); // here
  mi_free(word);
}
