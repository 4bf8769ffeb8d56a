// A cancellation and an exception leave fputs through its hook, whose quick path waits for it.
// expect: clean
#include <cstdio>
#include <pthread.h>
#include <unistd.h>

struct Farewell {
  ~Farewell() { puts("unwound"); }
};

static void *fill_pipe(void *stream) {
  Farewell farewell;
  for (;;) fputs("a line that nobody reads\n", static_cast<FILE *>(stream));
}

static ssize_t refuse(void *, const char *, size_t) { throw 7; }

int main() {
  int ends[2];
  if (pipe(ends)) return 1;
  FILE *full = fdopen(ends[1], "w"), *throwing = fopencookie(nullptr, "w", {.write = refuse});
  setbuf(full, nullptr);
  setbuf(throwing, nullptr);

  pthread_t thread;
  void *result;
  pthread_create(&thread, nullptr, fill_pipe, full);
  usleep(50000);
  pthread_cancel(thread);
  pthread_join(thread, &result);

  int caught = 0;
  for (int round = 0; round < 100; round++) {
    try {
      fputs("refused", throwing);
    } catch (int) {
      caught++;
    }
  }
  printf("%d %d\n", result == PTHREAD_CANCELED, caught);
}
