// An assertion fails, and the program's handler for the abort returns.
// expect: kind=crash signal=SIGABRT
#include <assert.h>
#include <signal.h>

static void on_abort(int number) {}

int main(int argc, char **argv) {
  signal(SIGABRT, on_abort);
  assert(argc == 2); // here
}
