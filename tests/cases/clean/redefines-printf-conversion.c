// Gives one of printf's string conversions another meaning.
// expect: clean
#define _GNU_SOURCE
#include <printf.h>
#include <stdio.h>
#include <stdlib.h>

static int pr(FILE *f, const struct printf_info *i, const void *const *a) {
  return fprintf(f, "<%d,%d>", *(int *)a[0], *(int *)a[1]);
}

static int ai(const struct printf_info *i, size_t n, int *t, int *s) {
  if (n > 1) t[0] = t[1] = PA_INT;
  return 2;
}

static int ps(FILE *f, const struct printf_info *i, const void *const *a) { return fprintf(f, "[%d]", **(int **)a[0]); }

static int as(const struct printf_info *i, size_t n, int *t, int *s) {
  if (n) t[0] = PA_POINTER;
  return 1;
}

int main() {
  register_printf_specifier('W', pr, ai);
  register_printf_specifier('S', ps, as);
  char b[64];
  snprintf(b, 64, "%W %s", 1, 2, "x");
  puts(b);
  int *p = malloc(4);
  *p = 5;
  printf("%S\n", p);
}
