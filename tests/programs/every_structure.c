// The second half of every_call.c: calls that take a structure, and the rarer ones that take a string.
#include <dirent.h>
#include <err.h>
#include <error.h>
#include <fnmatch.h>
#include <grp.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <locale.h>
#include <mqueue.h>
#include <net/if.h>
#include <netdb.h>
#include <nss.h>
#include <pthread.h>
#include <pty.h>
#include <pwd.h>
#include <regex.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <threads.h>
#include <utime.h>

// What the block gets differs from run to run, so it is cleared again.
#define FILLS(name, type, call) WRITES(name, sizeof(type), cleared((long)(call), b, room))
// The block holds a structure of zeros.
#define TAKES(name, type, call) READS(name, sizeof(type), scratch, call)
// The block holds a string, whose terminator is the byte that may not fit.
#define STRING(name, content, call) READS(name "+", strlen(content) + 1, content, call)
#define B ((void *)b)

typedef struct timespec Time;
typedef struct timeval TwoTimes[2];
typedef int ChildInfo[5 + sizeof(long) / sizeof(int)];

static long cleared(long result, volatile char *block, size_t room) {
  for (size_t i = 0; i < room; i++) block[i] = 0;
  return result;
}
static pid_t child(void) {
  pid_t id = fork();
  return id ? id : (syscall(SYS_exit_group, 3), 0);
}
static void *no_work(void *result) { return result; }
static int no_work_in_c11(void *unused) { return 3; }
static pthread_t thread(void) {
  pthread_t started;
  return pthread_create(&started, NULL, no_work, NULL), started;
}
static thrd_t thread_in_c11(void) {
  thrd_t started;
  return thrd_create(&started, no_work_in_c11, NULL), started;
}
static void ignore(int signal) {}
static const Time *interrupted_sleep(void) {
  static const Time minute = {60};
  signal(SIGALRM, ignore);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
  return &minute;
}
static const sigset_t *pending(void) {
  static sigset_t set;
  sigaddset(&set, SIGUSR1), sigprocmask(SIG_BLOCK, &set, NULL), raise(SIGUSR1);
  return &set;
}
static int terminal(void) {
  int main, other;
  return openpty(&main, &other, NULL, NULL, NULL) ? -1 : other;
}
static int file_with(const char *content) {
  int file = fileno(tmpfile());
  return pwrite(file, content, strlen(content), 0) < 0 ? -1 : file;
}
static int pipe_end(int end) {
  int ends[2];
  return pipe(ends) || write(ends[1], longer, MOST) < 0 ? -1 : ends[end];
}
static timer_t timer(void) {
  timer_t made;
  return timer_create(CLOCK_MONOTONIC, NULL, &made), made;
}
static sem_t *semaphore(void) {
  static sem_t made;
  return sem_init(&made, 0, 3), &made;
}
static mqd_t queue(void) {
  sprintf(scratch, "/cutrace-test-%d", getpid());
  mqd_t made = mq_open(scratch, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = n});
  return mq_unlink(scratch) || mq_send(made, text, n, 0) ? -1 : made;
}
static const char *with_attribute(void) {
  return close(creat("marked", 0600)) || setxattr("marked", "user.mark", "12345678", 8, 0) ? NULL : "marked";
}
// A socket to which a datagram has come from the name "sender".
static int with_datagram(void) {
  struct sockaddr_un from = {AF_UNIX, "sender"}, to = {AF_UNIX, "receiver"};
  int sender = socket(AF_UNIX, SOCK_DGRAM, 0), receiver = socket(AF_UNIX, SOCK_DGRAM, 0);
  unlink(from.sun_path), unlink(to.sun_path);
  bind(sender, (void *)&from, sizeof from), bind(receiver, (void *)&to, sizeof to);
  return sendto(sender, text, n, 0, (void *)&to, sizeof to) < 0 ? -1 : receiver;
}
static int with_caller(void) {
  struct sockaddr_un name = {AF_UNIX, "listener"};
  int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  unlink(name.sun_path), bind(listener, (void *)&name, sizeof name), listen(listener, 1);
  return connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&name, sizeof name) ? -1 : listener;
}
static int compare_bytes(const void *one, const void *other) { return *(const char *)one - *(const char *)other; }
static void quieten(void) { dup2(sink(), STDERR_FILENO); }
static int with_vwarnx(const char *format, ...) {
  va_list list;
  va_start(list, format), quieten(), vwarnx(format, list), va_end(list);
  return 0;
}
// These end the process, so its line is ended first.
static void before_ending(void) { printf(" 0 00"), fflush(stdout), quieten(); }
static int with_verrx(const char *format, ...) {
  va_list list;
  va_start(list, format), before_ending(), verrx(0, format, list);
}

static void times_and_processes(int is_over) {
  static const Time instant;
  FILLS("time", time_t, time(B) > 0)
  FILLS("gettimeofday", struct timeval, gettimeofday(B, NULL))
  FILLS("clock_gettime", Time, clock_gettime(CLOCK_MONOTONIC, B))
  FILLS("clock_getres", Time, clock_getres(CLOCK_MONOTONIC, B))
  FILLS("timespec_get", Time, timespec_get(B, TIME_UTC))
  TAKES("clock_settime", Time, clock_settime(CLOCK_MONOTONIC, B))
  READS("settimeofday", sizeof(struct timeval), (&(struct timeval){-1, -1}), settimeofday(B, NULL))
  FILLS("adjtime", struct timeval, adjtime(NULL, B))
  FILLS("times", struct tms, times(B) != -1)
  READS("nanosleep", sizeof(Time), scratch, nanosleep(B, NULL) * 0)
  FILLS("nanosleep", Time, nanosleep(interrupted_sleep(), B))
  FILLS("clock_nanosleep", Time, clock_nanosleep(CLOCK_MONOTONIC, 0, interrupted_sleep(), B))
  FILLS("getitimer", struct itimerval, getitimer(ITIMER_REAL, B))
  FILLS("setitimer", struct itimerval, setitimer(ITIMER_REAL, &(struct itimerval){0}, B))
  FILLS("timerfd_gettime", struct itimerspec, timerfd_gettime(timerfd_create(CLOCK_MONOTONIC, 0), B))
  TAKES("timerfd_settime", struct itimerspec, timerfd_settime(timerfd_create(CLOCK_MONOTONIC, 0), 0, B, NULL))
  TAKES("gmtime", time_t, gmtime(B) != NULL)
  TAKES("asctime", int[9], asctime(B) != NULL)

  FILLS("wait", int, (child(), wait(B) > 0))
  FILLS("waitpid", int, waitpid(child(), B, 0) > 0)
  FILLS("wait3", struct rusage, (child(), wait3(NULL, 0, B) > 0))
  FILLS("wait4", int, wait4(child(), B, 0, NULL) > 0)
  FILLS("waitid", ChildInfo, waitid(P_PID, child(), B, WEXITED))
  FILLS("getrusage", struct rusage, getrusage(RUSAGE_SELF, B))
  FILLS("getrlimit", struct rlimit, getrlimit(RLIMIT_CORE, B))
  TAKES("setrlimit", struct rlimit, setrlimit(RLIMIT_CORE, B))
  FILLS("prlimit", struct rlimit, prlimit(0, RLIMIT_CORE, NULL, B))
  FILLS("uname", struct utsname, uname(B))
  FILLS("sysinfo", struct sysinfo, sysinfo(B))
  FILLS("getloadavg", double[3], getloadavg(B, 3) > 0)
  FILLS("getresuid", uid_t, getresuid(&(uid_t){0}, &(uid_t){0}, B))
  TAKES("setgroups", gid_t[2], setgroups(2, B))
  FILLS("getentropy", char[9], getentropy(b, 9))
  FILLS("mincore", char[2], mincore(mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4097, B))
  FILLS("sched_getparam", struct sched_param, sched_getparam(0, B))
  TAKES("sched_setparam", struct sched_param, sched_setparam(0, B))
  TAKES("sched_setscheduler", struct sched_param, sched_setscheduler(0, SCHED_OTHER, B))
  FILLS("sched_getaffinity", cpu_set_t, sched_getaffinity(0, sizeof(cpu_set_t), B))
  TAKES("sigismember", uint64_t, sigismember(B, SIGINT))
  TAKES("signalfd", uint64_t, signalfd(-1, B, 0) >= 0)
  FILLS("sigpending", uint64_t, sigpending(B))
  FILLS("sigwait", int, sigwait(pending(), B))
  FILLS("sigwaitinfo", siginfo_t, sigwaitinfo(pending(), B))
  FILLS("sigtimedwait", siginfo_t, sigtimedwait(pending(), B, &instant))
  FILLS("pthread_join", void *, pthread_join(thread(), B))
  WRITES("pthread_getname_np", 16, (pthread_setname_np(pthread_self(), "fifteen letters"), pthread_getname_np(pthread_self(), b, 16)))
  FILLS("sem_getvalue", int, sem_getvalue(semaphore(), B))
  FILLS("tcgetattr", struct termios, tcgetattr(terminal(), B))
  READS("msgsnd", sizeof(long) + n, longer, msgsnd(-1, b, n, 0))
  TAKES("semop", struct sembuf[2], semop(-1, B, 2))
#if __GLIBC_PREREQ(2, 34)
  FILLS("getcpu", int, getcpu(B, NULL))
  FILLS("timer_create", timer_t, timer_create(CLOCK_MONOTONIC, NULL, B))
  FILLS("timer_gettime", struct itimerspec, timer_gettime(timer(), B))
  FILLS("thrd_join", int, thrd_join(thread_in_c11(), B))
  FILLS("openpty", int, openpty(&(int){0}, B, NULL, NULL, NULL))
  READS("mq_send", n, text, mq_send(-1, b, n, 0))
  WRITES("mq_receive", n, mq_receive(queue(), b, n, NULL))
  FILLS("mq_getattr", struct mq_attr, mq_getattr(queue(), B))
#endif
}

static void files_and_sockets(int is_over) {
  FILLS("fstat", struct stat, fstat(0, B))
  FILLS("fstatat", struct stat, fstatat(AT_FDCWD, ".", B, 0))
  FILLS("statx", struct statx, statx(AT_FDCWD, ".", 0, STATX_BASIC_STATS, B))
  FILLS("statfs", struct statfs, statfs(".", B))
  FILLS("fstatfs", struct statfs, fstatfs(sink(), B))
  FILLS("statvfs", struct statvfs, statvfs(".", B))
  FILLS("fstatvfs", struct statvfs, fstatvfs(sink(), B))
  TAKES("utime", struct utimbuf, utime("absent", B))
  TAKES("utimes", TwoTimes, utimes("absent", B))
  TAKES("futimes", TwoTimes, futimes(-1, B))
  TAKES("utimensat", Time[2], utimensat(AT_FDCWD, "absent", B, 0))
  TAKES("futimens", Time[2], futimens(-1, B))
  READS("setxattr", n, text, setxattr("absent", "user.mark", b, n, 0))
  READS("fsetxattr", n, text, fsetxattr(-1, "user.mark", b, n, 0))
  // Not every file system has attributes, and some add their own.
  if (with_attribute() && listxattr("marked", NULL, 0) == sizeof "user.mark") {
    WRITES("getxattr", 8, getxattr("marked", "user.mark", b, 8))
    WRITES("fgetxattr", 8, fgetxattr(open("marked", O_RDONLY), "user.mark", b, 8))
    WRITES("listxattr", 10, listxattr("marked", b, 10))
    WRITES("flistxattr", 10, flistxattr(open("marked", O_RDONLY), b, 10))
  }
  FILLS("getdents64", char[48], (mkdir("empty", 0700), getdents64(open("empty", O_RDONLY), b, 48)))
  WRITES("ctermid", sizeof "/dev/tty", at(ctermid(b), b))
  WRITES("regerror", sizeof "No match", regerror(REG_NOMATCH, NULL, b, size))
  FILLS("eventfd_read", eventfd_t, eventfd_read(eventfd(1, 0), B))
  FILLS("fgetpos", off_t, fgetpos(tmpfile(), B))
  FILLS("ioctl", int, ioctl(pipe_end(0), FIONREAD, b))
  FILLS("ioctl", struct winsize, ioctl(terminal(), TIOCGWINSZ, b))
  TAKES("fcntl", struct flock, fcntl(file_with(text), F_SETLK, b))
  TAKES("epoll_ctl", struct epoll_event, epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, peer(), B))
  WRITES("preadv2", n, preadv2(file_with(longer), &(struct iovec){b, n}, 1, 0, 0))
  WRITES("preadv2", n, preadv64v2(file_with(longer), &(struct iovec){b, n}, 1, 0, 0))
  READS("pwritev2", n, text, pwritev2(file_with(""), &(struct iovec){b, n}, 1, 0, 0))
  READS("pwritev2", n, text, pwritev64v2(file_with(""), &(struct iovec){b, n}, 1, 0, 0))
  WRITES("process_vm_readv", n, process_vm_readv(getpid(), &(struct iovec){b, n}, 1, &(struct iovec){text, n}, 1, 0))
  WRITES("vmsplice", n, vmsplice(pipe_end(0), &(struct iovec){b, n}, 1, 0))
  READS("vmsplice", n, text, vmsplice(pipe_end(1), &(struct iovec){b, n}, 1, 0))
  TAKES("writev", struct iovec[2], writev(sink(), B, 2))

  FILLS("socketpair", int[2], socketpair(AF_UNIX, SOCK_STREAM, 0, B))
  TAKES("bind", struct sockaddr, bind(-1, (struct sockaddr *)b, size))
  TAKES("sendto", struct sockaddr, sendto(-1, text, n, 0, (struct sockaddr *)b, size))
  TAKES("sendmsg", struct msghdr, sendmsg(-1, B, 0))
  FILLS("accept", sa_family_t, accept(with_caller(), (struct sockaddr *)b, &(socklen_t){100}) >= 0)
  FILLS("getsockopt", int, getsockopt(peer(), SOL_SOCKET, SO_TYPE, b, &(socklen_t){100}))
  TAKES("setsockopt", int, setsockopt(peer(), SOL_SOCKET, SO_KEEPALIVE, b, size))
  READS("sendmmsg", n, text, sendmmsg(peer(), &(struct mmsghdr){{.msg_iov = &(struct iovec){b, n}, .msg_iovlen = 1}}, 1, 0))
  FILLS("inet_aton", struct in_addr, inet_aton("1.2.3.4", B))
  FILLS("if_indextoname", char[IF_NAMESIZE], if_indextoname(1, b) == b)
  FILLS("getaddrinfo", void *, getaddrinfo("1.2.3.4", NULL, &(struct addrinfo){AI_NUMERICHOST}, B))
  WRITES("getnameinfo", 8, getnameinfo((void *)&(struct sockaddr_in){AF_INET}, 16, b, 100, NULL, 0, NI_NUMERICHOST))
}

// They work in place, or are judged by their result, so their damage is done before it can be stopped.
static void unstoppable_structures(int is_over) {
  static const Time instant;
  struct passwd *found_user;
  struct group *found_group;
  struct hostent *found_host;
  FILLS("mktime", struct tm, mktime(B) != 1)
  FILLS("strptime", int[9], strptime("7", "%S", B) != NULL)
  FILLS("adjtimex", struct timex, adjtimex(B) * 0)
  FILLS("sigemptyset", uint64_t, sigemptyset(B))
  FILLS("pthread_mutex_init", pthread_mutex_t, pthread_mutex_init(B, NULL))
  FILLS("pthread_cond_init", pthread_cond_t, pthread_cond_init(B, NULL))
  FILLS("pthread_rwlock_init", pthread_rwlock_t, pthread_rwlock_init(B, NULL))
  FILLS("select", long[2], select(8 * sizeof(long) + 1, B, NULL, NULL, &(struct timeval){0}) * 0)
  FILLS("pselect", long, pselect(3, NULL, B, NULL, &instant, NULL) * 0)
  FILLS("sendfile", off_t, sendfile(-1, -1, B, 1))
  FILLS("splice", off64_t, splice(-1, B, -1, NULL, 1, 0))
  FILLS("getifaddrs", void *, getifaddrs(B))
  FILLS("getpwnam_r", struct passwd, getpwnam_r("root", B, scratch, sizeof scratch, &found_user))
  FILLS("getgrnam_r", struct group, getgrnam_r("root", B, scratch, sizeof scratch, &found_group))
  FILLS("getgrgid_r", struct group, getgrgid_r(0, B, scratch, sizeof scratch, &found_group))
  FILLS("gethostbyname_r", struct hostent, gethostbyname_r("1.2.3.4", B, scratch, sizeof scratch, &found_host, &(int){0}))
  FILLS("getpwuid_r", struct passwd, getpwuid_r(0, B, scratch, sizeof scratch, &found_user))
  WRITES("getline", n + 1, getline(&(char *){b}, &(size_t){size}, fmemopen(longer, n, "r")))
  WRITES("qsort", n, (qsort(b, n, 1, compare_bytes), 0))
  WRITES("recvfrom", 9, recvfrom(with_datagram(), scratch, n, 0, (struct sockaddr *)b, &(socklen_t){100}))
  WRITES("recvmsg", 9, recvmsg(with_datagram(), &(struct msghdr){b, 100, &(struct iovec){scratch, n}, 1}, 0))
  WRITES("recvmmsg", n, recvmmsg(with_datagram(), &(struct mmsghdr){{.msg_iov = &(struct iovec){b, n}, .msg_iovlen = 1}}, 1, 0, NULL))
  FILLS("pthread_create", pthread_t, pthread_create(B, NULL, no_work, NULL))
  FILLS("thrd_create", thrd_t, thrd_create(B, no_work_in_c11, NULL))
  FILLS("sigaction", struct sigaction, sigaction(SIGUSR1, NULL, B))
  FILLS("sigaltstack", stack_t, sigaltstack(NULL, B))
  FILLS("sigprocmask", uint64_t, sigprocmask(SIG_BLOCK, NULL, B))
  FILLS("posix_spawn", pid_t, posix_spawn(B, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, NULL))
}

static void rarer_strings(int is_over) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
  char *none[] = {NULL};
  STRING("execve", text, execve(b, none, none))
  STRING("execvpe", text, execvpe("/absent", (char *[]){b, NULL}, none))
  STRING("fexecve", text, fexecve(sink(), none, (char *[]){b, NULL}))
  STRING("execv", text, execv("/absent", (char *[]){"absent", b, NULL}))
  STRING("execvp", text, execvp(b, none))
  STRING("execl", text, execl("/absent", "absent", b, NULL))
  STRING("execlp", text, execlp("/absent", b, NULL))
  STRING("execle", text, execle("/absent", "absent", NULL, (char *[]){b, NULL}))
  STRING("posix_spawnp", text, posix_spawnp(NULL, "/absent", NULL, NULL, (char *[]){b, NULL}, none))
  READS("execve", 2 * sizeof(char *), ((char *[]){text, NULL}), cleared(execve("/absent", B, none), b, room))
  STRING("system", ": nothing", system(b))
  STRING("popen", ": nothing", popen(b, "r") != NULL)
  STRING("warnx", text, (quieten(), warnx("%s", b), 0))
  STRING("vwarnx", text, with_vwarnx("%s", b))
  STRING("errx", text, (before_ending(), errx(0, "%s", b), 0))
  STRING("verrx", text, with_verrx("%s", b))
  STRING("error", text, (quieten(), error(0, 0, "%s", b), 0))
  STRING("error_at_line", text, (quieten(), error_at_line(0, 0, "file", 1, "%s", b), 0))
  STRING("symlinkat", text, symlinkat("target", -1, b))
  STRING("pthread_setname_np", "name", pthread_setname_np(pthread_self(), b))
  STRING("getpwnam", "root", (__nss_configure_lookup("passwd", "files"), getpwnam(b) != NULL))
  STRING("inet_addr", "1.2.3.4", inet_addr(b))
  STRING("basename", text, at(basename(b), b))
  STRING("setlocale", "C", setlocale(LC_ALL, b) != NULL)
  READS("strtod_l", 3, "15", strtod_l(b, NULL, plain))
  READS("strtof64", 4, "1.5", strtof64(b, NULL))
  READS("strcasecmp_l", n, text, sign(strcasecmp_l(b, longer, plain)))
  READS("strncasecmp_l", n, longer, sign(strncasecmp_l(b, longer, n, plain)))
#if __GLIBC_PREREQ(2, 34)
  STRING("execveat", text, execveat(-1, b, none, none, 0))
#endif
}
