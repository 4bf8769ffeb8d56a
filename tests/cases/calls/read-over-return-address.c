// read fills a local array and the return address above it, so the stack is lost by the time the size is known.
// expect: kind=overflow access=write call=read region=stack size=300
// flags: -O2 -fno-stack-protector
#include <fcntl.h>
#include <unistd.h>

__attribute__((noipa)) static long receive(int descriptor) {
  char packet[32];
  return read(descriptor, packet, 300) + 1; // here
}

int main(void) { return receive(open("/dev/zero", O_RDONLY)) != 301; }
