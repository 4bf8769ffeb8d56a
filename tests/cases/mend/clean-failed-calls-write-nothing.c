// A call that fails, or has nothing to tell, leaves its structures alone. A bad pointer is an error.
// expect: clean
// skip-32: there libc converts times itself, and faults on a bad pointer
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SHOW(call) (errno = 0, result = (call), printf("%s: %ld %d\n", #call, result, errno))

int main(void) {
  void *small = malloc(1), *bad = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char *none[] = {NULL}, tiny[1];
  int ends[2];
  long result;
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);

  SHOW(waitpid(-1, small, WNOHANG));
  SHOW(waitpid(-1, (int *)tiny, WNOHANG));
  SHOW(clock_gettime(12345, small));
  SHOW(getrusage(12345, small));
  SHOW(stat("absent", small));
  SHOW(nanosleep(&(struct timespec){0, 1}, small));
  SHOW(ioctl(ends[0], TIOCGWINSZ, small));
  SHOW(getsockname(-1, small, &(socklen_t){100}));
  SHOW(getsockname(ends[0], small, &(socklen_t){1}));
  SHOW(epoll_ctl(-1, EPOLL_CTL_DEL, 0, small));
  SHOW(posix_spawn(small, "/absent", NULL, NULL, none, none));
  // The kernel stops at the end of the table of descriptors.
  SHOW(select(getdtablesize(), calloc(1, sizeof(fd_set)), NULL, NULL, &(struct timeval){0}));

  SHOW(uname(bad));
  SHOW(stat(bad, bad));
  SHOW(nanosleep(bad, NULL));
  SHOW(getsockname(ends[0], small, bad));
  SHOW(bind(ends[0], bad, 16));
  SHOW(fcntl(ends[0], F_GETLK, bad));
  SHOW(writev(ends[0], bad, 1));
  SHOW(sendmsg(ends[0], bad, 0));
  SHOW(sendmmsg(ends[0], bad, 1, 0));
  SHOW(recvmmsg(ends[0], bad, 1, MSG_DONTWAIT, NULL));
  SHOW(recvfrom(ends[0], small, 1, MSG_DONTWAIT, bad, bad));
  SHOW(execve(bad, none, none));
  SHOW(execv("/bin/true", bad));
  SHOW(execl("/bin/true", "true", bad, NULL));
  SHOW(posix_spawn(NULL, "/bin/true", NULL, NULL, none, (char *[]){bad, NULL}));
}
