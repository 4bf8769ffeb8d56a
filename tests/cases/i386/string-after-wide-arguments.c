// Arguments of two and three words come before the string that has been freed.
// expect: kind=use-after-free access=read call=printf region=heap object=6
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  char *text = strdup("stale");
  free(text); // freed
  printf("%lld %jd %qd %zu %f %Lf %.1s\n", 1LL, INTMAX_C(2), 3LL, sizeof text, 5.0, 6.0L, text); // here
}
