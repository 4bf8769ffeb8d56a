// The newer drivers' copy, and a stream's store, are checked too.
// expect: kind=overflow access=write call=cuMemcpyWithAttributesAsync size=101
// expect: kind=overflow access=write call=cuStreamWriteValue64 offset=96
// prints: done
// flags: -lcuda
#include "../../driver/kit.h"

int main(void) {
  start();
  char *small = device_block(100), *large = device_block(200);
  int in_stream_order[6] = {1};
  GIVES(INVALID_VALUE, cuMemcpyWithAttributesAsync(small, large, 101, in_stream_order, new_stream()));
  GIVES(INVALID_VALUE, cuStreamWriteValue64_v2(NULL, small + 96, 1, 0));
  puts("done");
}
