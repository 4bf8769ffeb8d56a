// A message's vector claims more room than its block has.
// expect: kind=overflow call=recvmsg object=8
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

int main() {
  int s[2];
  socketpair(AF_UNIX, SOCK_DGRAM, 0, s);
  write(s[0], "0123456789ab", 12);
  struct iovec v = {malloc(8), 64};
  struct msghdr m = {.msg_iov = &v, .msg_iovlen = 1};
  recvmsg(s[1], &m, 0);
  free(v.iov_base);
}
