// The aligned word that holds a block's last byte can always be loaded, and the rest of it is ignored.
// expect: clean
// command: hunt
#include <stdint.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  volatile uint32_t *words = (uint32_t *)strdup("ten bytes");
  int length = 0;
  while (words[length / 4] >> length % 4 * 8 & 0xff) length++;
  printf("%d\n", length);
}
