// A block from new, freed by tcmalloc's own call and then deleted.
// expect: kind=double-free region=heap object=4
// flags: -ltcmalloc_minimal
#include <gperftools/tcmalloc.h>

int main() {
  int *volatile number = new int(1); // allocated
  tc_delete(number); // freed
  delete number; // here
}
