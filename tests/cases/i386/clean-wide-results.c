// Results that are not one register: a structure, whose callee pops a word, 64-bit numbers and floats.
// expect: clean
// flags: -O2 -D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64 -D_FORTIFY_SOURCE=2
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

int main(void) {
  for (int round = 0; round < 1000; round++) CHECK(mallinfo().arena >= 0 && mallinfo2().hblks < 1000);
  time_t now;
  struct tm far = {.tm_year = 300, .tm_mday = 1};
  CHECK(time(&now) == now);
  printf("%lld %f %lld\n", strtoll("123456789012345", NULL, 10), strtod("2.5", NULL), (long long)timegm(&far));

  // The buffer's size follows an offset of two words.
  char word[8] = "";
  volatile size_t length = 4;
  int file = fileno(tmpfile());
  CHECK(pwrite(file, "tail", 4, 1LL << 32) == 4 && pread(file, word, length, 1LL << 32) == 4);
  puts(word);
}
