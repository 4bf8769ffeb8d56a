// With positions in a format, glibc takes L and q only for floats.
// expect: clean
// skip-32: there `%Ln` does store eight bytes
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  int *count = malloc(sizeof *count);
  printf("%2$Ls %1$d %3$qs%4$Ln\n", 1, strdup("ab"), strdup("narrow"), count);
  printf("%d\n", *count);
}
