// Makes each hooked call touch exactly `size` bytes of a heap block, at seeded random sizes.
// usage: every_call exact|over SEED
// With `over` the block is one byte too small. Each call runs in its own process, and prints its
// name, its size, its result and what it left in the block.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

char *gets(char *);

enum { MOST = 200, W = sizeof(wchar_t) };
// A string of n - 1 characters, the same as a line and as a wide string, and a longer one.
static char text[MOST], line[MOST], longer[2 * MOST], scratch[8 * MOST];
static wchar_t wide[MOST], wide_scratch[2 * MOST];
static volatile size_t n;
static struct tm moment;

static int input(const char *content, size_t length) {
  int ends[2];
  return socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || send(ends[1], content, length, 0) < 0 || close(ends[1]) ? -1 : ends[0];
}
static FILE *stream(const char *content) { return fdopen(input(content, strlen(content)), "r"); }
static int sink(void) { return open("/dev/null", O_WRONLY); }
static int peer(void) {
  int ends[2];
  return socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ? -1 : ends[0];
}
static int writable(void) {
  int set = epoll_create1(0);
  return epoll_ctl(set, EPOLL_CTL_ADD, peer(), &(struct epoll_event){EPOLLOUT}) ? -1 : set;
}
static long at(const void *found, const void *start) { return found ? (const char *)found - (const char *)start : -1; }
static int sign(int order) { return (order > 0) - (order < 0); }

// The block is allocated here so that a fortified build knows its size.
#define WRITES(name, bytes, call) CASE(name, bytes, NULL, call)
#define READS(name, bytes, content, call) CASE(name, bytes, content, call)
#define CASE(name, bytes, content, call)                                          \
  if (fflush(stdout), n = 8 + rand() % 100, fork() == 0) {                        \
    prepare();                                                                    \
    volatile size_t size = (bytes);                                               \
    const char *volatile from = (const char *)(content);                          \
    size_t room = size - is_over;                                                 \
    char *b = malloc(room);                                                       \
    wchar_t *w = (wchar_t *)b;                                                    \
    for (size_t i = 0; i < room; i++) ((volatile char *)b)[i] = from ? from[i] : 0; \
    printf("%s %zu %s", name, size, from ? "read" : "write");                     \
    fflush(stdout);                                                               \
    finish((long)(call), b, room);                                                \
  } else if (wait(NULL)) {                                                        \
    puts("");                                                                     \
  }

static void prepare(void) {
  for (size_t i = 0; i < sizeof longer - 1; i++) longer[i] = 'a' + i % 26;
  for (size_t i = 0; i < n - 1; i++) wide[i] = line[i] = text[i] = longer[i];
  line[n - 2] = '\n';
}

static void finish(long result, const volatile char *block, size_t room) {
  printf(" %ld ", result);
  for (size_t i = 0; i < room; i++) printf("%02x", block[i] & 0xff);
  exit(0);
}

#define WITH_LIST(name, call)                                                   \
  static int name(char *b, ...) {                                               \
    va_list list;                                                               \
    va_start(list, b);                                                          \
    int result = call;                                                          \
    va_end(list);                                                               \
    return result;                                                              \
  }
WITH_LIST(with_vsprintf, vsprintf(b, "%s", list))
WITH_LIST(with_vsnprintf, vsnprintf(b, n, "%s", list))
WITH_LIST(with_vsscanf, vsscanf(b, "%s", list))

// In every_structure.c, which follows this file.
static void times_and_processes(int), files_and_sockets(int), unstoppable_structures(int), rarer_strings(int);

int main(int argc, char **argv) {
  int is_over = !strcmp(argv[1], "over");
  srand(atoi(argv[2]));

  WRITES("memcpy", n, at(memcpy(b, text, n), b))
  WRITES("mempcpy", n, at(mempcpy(b, text, n), b))
  WRITES("memmove", n, at(memmove(b, text, n), b))
  WRITES("memccpy", n, at(memccpy(b, text, 0, MOST), b))
  WRITES("memset", n, at(memset(b, 7, n), b))
  WRITES("explicit_bzero", n, (explicit_bzero(b, n), 0))
  WRITES("strcpy", n, at(strcpy(b, text), b))
  WRITES("stpcpy", n, at(stpcpy(b, text), b))
  WRITES("strncpy", n, at(strncpy(b, text + 3, n), b))
  WRITES("stpncpy", n, at(stpncpy(b, longer, n), b))
  WRITES("strcat", n, at(strcat(b, text), b))
  WRITES("strncat", n, at(strncat(b, longer, n - 1), b))
  WRITES("strxfrm", n, strxfrm(b, text, n))
  WRITES("wmemcpy", n * W, at(wmemcpy(w, wide, n), b))
  WRITES("wmemmove", n * W, at(wmemmove(w, wide, n), b))
  WRITES("wmemset", n * W, at(wmemset(w, 7, n), b))
  WRITES("wcscpy", n * W, at(wcscpy(w, wide), b))
  WRITES("wcpcpy", n * W, at(wcpcpy(w, wide), b))
  WRITES("wcsncpy", n * W, at(wcsncpy(w, wide + 3, n), b))
  WRITES("wcscat", n * W, at(wcscat(w, wide), b))
  WRITES("wcsncat", n * W, at(wcsncat(w, wide, n), b))
  WRITES("sprintf", n, sprintf(b, "%.0f%s", 1.0, text + 1))
  WRITES("snprintf", n, snprintf(b, n, "%d%s", 1, longer))
  WRITES("vsprintf", n, with_vsprintf(b, text))
  WRITES("vsnprintf", n, with_vsnprintf(b, longer))
  WRITES("swprintf", n * W, swprintf(w, n, L"%s", text))
  WRITES("sscanf", n, sscanf(text, "%s", b))
  WRITES("vsscanf", n, with_vsscanf(text, b))
  WRITES("fscanf", n, fscanf(stream(text), "%[a-z]", b))
  WRITES("swscanf", n * W, swscanf(wide, L"%ls", w))
  WRITES("sscanf", 8, sscanf("1 2", "%*d %lf", (double *)b))
  WRITES("read", n, read(input(longer, MOST), b, n))
  WRITES("pread", n, pread(open("/dev/zero", O_RDONLY), b, n, 0))
  WRITES("recv", n, recv(input(longer, MOST), b, n, 0))
  WRITES("recvfrom", n, recvfrom(input(longer, MOST), b, n, 0, NULL, NULL))
  WRITES("fread", 2 * n, fread(b, 2, n, stream(longer)))
  WRITES("fgets", n, at(fgets(b, n, stream(line)), b))
  WRITES("gets", n, (dup2(input(text, n - 1), 0), at(gets(b), b)))
  WRITES("getcwd", 5, (chdir("/usr"), at(getcwd(b, 5), b)))
  WRITES("readlink", n - 1, (unlink("link"), symlink(text, "link"), readlink("link", b, n - 1)))
  WRITES("strftime", n, strftime(b, n, text, &moment))
  WRITES("mbstowcs", n * W, mbstowcs(w, text, n))
  WRITES("wcstombs", n, wcstombs(b, wide, n))
  WRITES("mbsrtowcs", n * W, mbsrtowcs(w, &(const char *){text}, n, NULL))
  WRITES("wcsrtombs", n, wcsrtombs(b, &(const wchar_t *){wide}, n, NULL))
  WRITES("confstr", confstr(_CS_PATH, NULL, 0), confstr(_CS_PATH, b, size))
  WRITES("inet_ntop", 8, at(inet_ntop(AF_INET, "\1\2\3\4", b, size), b))
  WRITES("stat", sizeof(struct stat), stat("app", (struct stat *)b) || !memset(&((struct stat *)b)->st_atim, 0, sizeof(struct timespec)))
  WRITES("pipe", 8, pipe((int *)b))
  WRITES("gmtime_r", sizeof moment, at(gmtime_r(&(time_t){n}, (struct tm *)b), b) || !memset(b + offsetof(struct tm, tm_zone), 0, sizeof(char *) - 1))
  WRITES("epoll_wait", 12, epoll_wait(writable(), (struct epoll_event *)b, 1, 0))
  WRITES("poll", 16, poll((struct pollfd *)b, size / 8, 0) >= 0)

  READS("memcpy", n, text, at(memcpy(scratch, b, n), scratch))
  READS("memcmp", n, text, sign(memcmp(b, longer, n)))
  READS("memchr", n, longer, at(memchr(b, 0, n), b))
  READS("memrchr", n, longer, at(memrchr(b, 'a', n), b))
  READS("memmem", n, longer, at(memmem(b, n, "zz", 2), b))
  READS("wmemcmp", n * W, wide, sign(wmemcmp(w, wide, n)))
  READS("strnlen", n, longer, strnlen(b, n))
  READS("strncmp", n, longer, sign(strncmp(b, longer, n)))
  READS("strcmp", n, text, sign(strcmp(b, longer)))
  READS("strcasecmp", n, text, sign(strcasecmp(b, longer)))
  READS("strncasecmp", n, longer, sign(strncasecmp(b, longer, n)))
  READS("strndup", n, longer, strndup(b, n) != NULL)
  READS("strncpy", n, longer, at(strncpy(scratch, b, n), scratch))
  READS("wcsnlen", (n - 1) * W, wide, wcsnlen(w, n - 1))
  READS("snprintf", n, longer, snprintf(scratch, sizeof scratch, "%d %.*s", 1, (int)n, b))
  READS("fprintf", n, longer, fprintf(fdopen(sink(), "w"), "%2$.*1$s", (int)n, b))
  READS("write", n, text, write(sink(), b, n))
  READS("send", n, text, send(peer(), b, n, 0))
  READS("fwrite", n, text, fwrite(b, 1, n, fdopen(sink(), "w")))
  WRITES("readv", n, readv(input(longer, MOST), &(struct iovec){b, n}, 1))
  READS("writev", n, text, writev(sink(), &(struct iovec){b, n}, 1))
  WRITES("recvmsg", n, recvmsg(input(longer, MOST), &(struct msghdr){.msg_iov = (struct iovec[]){{scratch, 3}, {b, n}}, .msg_iovlen = 2}, 0))
  READS("sendmsg", n, text, sendmsg(peer(), &(struct msghdr){.msg_iov = (struct iovec[]){{text, 3}, {b, n}}, .msg_iovlen = 2}, 0))
  WRITES("sscanf", 4, sscanf("1 2", "%*d%n", (int *)b))
  READS("strtol", 7, " -0x1f", strtol(b, NULL, 0))
  READS("strtod", 7, "1.5e+2", strtod(b, NULL))
  WRITES("swab", n & ~1, (swab(longer, b, n), 0))
  times_and_processes(is_over);
  files_and_sockets(is_over);

  // These run on to wherever a zero happens to be.
  if (argc > 3) return 0;
  READS("strlen+", n, text, strlen(b))
  READS("strcpy+", n, text, at(strcpy(scratch, b), scratch))
  READS("strdup+", n, text, strdup(b) != NULL)
  READS("strchr+", n, text, at(strchr(b, '!'), b))
  READS("strrchr+", n, text, at(strrchr(b, 'a'), b))
  READS("strstr+", n, text, at(strstr(b, "zz"), b))
  READS("strcspn+", n, text, strcspn(b, "!?"))
  READS("strpbrk+", n, text, at(strpbrk(b, "!?"), b))
  READS("strtok+", n, text, at(strtok(b, "!?"), b))
  READS("wcslen+", n * W, wide, wcslen(w))
  READS("wcscpy+", n * W, wide, at(wcscpy(wide_scratch, w), wide_scratch))
  READS("fputs+", n, text, fputs(b, fdopen(sink(), "w")) >= 0)
  READS("sscanf+", n, text, sscanf(b, "%3s", scratch))
  READS("getenv+", n, text, getenv(b) != NULL)
  READS("open+", n, text, open(b, O_RDONLY))
  READS("access+", n, text, access(b, F_OK))
  unstoppable_structures(is_over);
  rarer_strings(is_over);
}
