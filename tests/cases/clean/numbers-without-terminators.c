// Numbers are parsed in place from a block without a terminator, and each ends at a separator.
// expect: clean
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static char *exactly(const char *text) { return memcpy(malloc(strlen(text)), text, strlen(text)); }

int main(void) {
  char *end;
  printf("%ld %ld %lu\n", strtol(exactly(" -12,"), &end, 10), strtol(exactly("0178"), NULL, 0), strtoul(exactly("0xfg"), NULL, 16));
  printf("%c %g %g %Lg\n", *end, strtod(exactly("1.5e3;"), NULL), strtof(exactly("0x1p3;"), NULL), strtold(exactly("infinity"), NULL));
  printf("%ld %g\n", wcstol(L"77", NULL, 8), wcstod(L"2.5", NULL));
  long failed = strtol(exactly(""), NULL, 99);
  printf("%ld %d\n", failed, errno);
}
