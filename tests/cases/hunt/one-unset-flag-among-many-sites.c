// One site among hundreds leaves one byte unset, and it decides the output.
// expect: kind=uninitialised region=heap object=40 offset=32
// skip-32: its forty busy runs would add only time
// command: hunt
// flags: -O2 -fbuiltin
#include "busy.h"
#include <stdio.h>

struct request { long id, size, sent, received; char retry; };

int main(void) {
  be_busy();
  volatile struct request *request = malloc(sizeof *request); // allocated
  request->id = request->size = request->sent = request->received = 1;
  puts(request->retry ? "again" : "done");
}
