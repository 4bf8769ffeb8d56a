// A server's heap: a large cache from the start, sessions that come and go, much churn, and one slow leak.
// Usage: slow_leak REQUESTS MICROSECONDS_BETWEEN. It prints "done" and waits for a signal.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define SESSIONS 200

static void *volatile cache[2000], *volatile sessions[SESSIONS], *volatile sink;

APART static void fill_cache(void) {
  for (int each = 0; each < 2000; each++) cache[each] = malloc(8000);
}

APART static void replace_session(int index) {
  free(sessions[index]);
  sessions[index] = malloc(200 + rand() % 32);
}

APART static void parse_request(void) {
  for (int field = 0; field < 50; field++) free(sink = malloc(1 + rand() % 500));
}

APART static void log_rare_request(void) { sink = malloc(48); }

int main(int count, char **words) {
  if (count != 3) return 2;
  fill_cache();
  for (int index = 0; index < SESSIONS; index++) replace_session(index);
  for (long request = 0, requests = atol(words[1]), nap = atol(words[2]); request < requests; request++) {
    replace_session(rand() % SESSIONS);
    parse_request();
    if (request % 100 == 0) log_rare_request();
    if (nap) usleep(nap);
  }
  puts("done"), fflush(stdout);
  pause();
}
