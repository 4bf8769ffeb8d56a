// A stack leads through the older kind of signal frame, which has no unwind table.
// expect: kind=overflow access=write call=strcpy region=heap object=4
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static void on_signal(int number) { strcpy(malloc(4), "four"); }

int main(void) {
  signal(SIGUSR1, on_signal);
  raise(SIGUSR1); // here
  return 0;
}
