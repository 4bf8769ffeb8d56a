// Unblocks SIGSEGV with a function from libc's own handle, as a foreign-function interface would, and survives a fault.
// expect: clean
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

static char *page;

static void open_page(int number) { mprotect(page, 1, PROT_READ | PROT_WRITE); }

int main(void) {
  sigset_t set;
  sigfillset(&set);
  sigprocmask(SIG_BLOCK, &set, NULL);
  int (*set_mask)(int, sigset_t *, sigset_t *) = dlsym(dlopen("libc.so.6", RTLD_NOW), "sigprocmask");
  sigemptyset(&set);
  sigaddset(&set, SIGSEGV);
  set_mask(SIG_UNBLOCK, &set, NULL);
  signal(SIGSEGV, open_page);
  page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *(volatile char *)page = 1;
  puts("survived");
}
