// Gives the HTML report something of everything: twenty findings of three kinds, a near miss at an offset, a peak
// that is gone by the end, and children that end in three bad ways.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define MIB (1 << 20)

static char copy[64];

#define OVERFLOW(n) KEPT void name_##n(void) { strcpy(malloc(8), "twelve bytes"); }
#define USE_AFTER_FREE(n) KEPT void recall_##n(void) { char *gone = malloc(32); free(gone); memcpy(copy, gone, 16); }
#define FIVE(each, a, b, c, d, e) each(a) each(b) each(c) each(d) each(e)
#define OVERFLOWS(each) FIVE(each, 1, 2, 3, 4, 5) FIVE(each, 6, 7, 8, 9, 10) each(11) each(12) each(13) each(14)
OVERFLOWS(OVERFLOW)
FIVE(USE_AFTER_FREE, 1, 2, 3, 4, 5)

KEPT void *xmalloc(size_t size) { return memset(malloc(size), 0, 1); }
KEPT void *load_images(void) { return xmalloc(6 * MIB); }
KEPT void *load_sounds(void) { return xmalloc(1 * MIB); }
KEPT void *build_index(void) { return xmalloc(2 * MIB); }

KEPT void load_level(void **blocks) {
  blocks[0] = load_images();
  usleep(20000);
  blocks[1] = load_sounds();
}

KEPT void label(void) {
  char *line = malloc(64);
  strcpy(line + 50, "eleven long");
  free(line);
}

KEPT void close_twice(void) {
  char *file = malloc(24);
  free(file);
  free(file);
}

KEPT void run_child(int signal_number) {
  if (fork() == 0) {
    free(xmalloc(5 * MIB));
    if (signal_number) raise(signal_number);
    close_twice();
    exit(3);
  }
  wait(NULL);
}

int main(void) {
  run_child(0);
  run_child(SIGTERM);
  run_child(SIGKILL);
  void *blocks[2], *index = build_index();
  load_level(blocks);
  usleep(20000);
  free(blocks[0]);
  free(blocks[1]);
  label();
#define CALL_NAME(n) name_##n();
#define CALL_RECALL(n) recall_##n();
  OVERFLOWS(CALL_NAME)
  FIVE(CALL_RECALL, 1, 2, 3, 4, 5)
  usleep(20000);
  return !xmalloc(1) || !index;
}
