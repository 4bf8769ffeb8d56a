// malloc promises 16 bytes here, whatever the size. A run with less proves nothing about the program.
// expect: clean
// command: hunt
// flags: -msse2
#include <emmintrin.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  float *volatile values = malloc(9 * sizeof(float));
  _mm_store_ps(values, _mm_set1_ps(2));
  uintptr_t tagged = (uintptr_t)values | 9;
  printf("%g\n", ((float *)(tagged & ~(uintptr_t)15))[1]);
}
