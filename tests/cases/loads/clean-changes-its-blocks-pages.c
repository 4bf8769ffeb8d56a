// Pages that the program has protected or locked go back to the pool, and must be fit for other blocks.
// expect: clean
// options: --sampling 100
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int main(void) {
  long sum = 0;
  for (int i = 0; i < 20000; i++) {
    char *page = aligned_alloc(4096, 4096), *zeros = calloc(1, 100);
    memset(page, 1, 4096);
    sum += page[i % 4096] + zeros[i % 100];
    memset(zeros, 1, 100);
    if (i % 7 == 0) mprotect(page, 4096, PROT_READ), mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    if (i % 1000 == 1) mlock(zeros, 100);
    free(page);
    free(zeros);
  }
  printf("%ld\n", sum);
}
