// Old compilers align the stack to four bytes. Each kind of entry into the library is made at each offset.
// expect: clean
// flags: -mpreferred-stack-boundary=2
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

static void *nothing(void *result) { return result; }

static void work(void) {
  char *text = strcpy(malloc(40), "text");
  struct sigaction action = {.sa_handler = SIG_DFL}, before;
  pthread_t thread;
  int status;
  CHECK(!sigaction(SIGSEGV, &action, &before) && !system("true"));
  CHECK(!pthread_create(&thread, NULL, nothing, NULL) && !pthread_join(thread, NULL));
  fflush(stdout);
  if (!fork()) exit(strlen(text));
  CHECK(wait(&status) > 0);
  printf("%s %d\n", text, status);
  free(text);
}

int main(void) {
  for (int shift = 0; shift < 16; shift += 4)
    asm volatile("sub %0, %%esp; call *%1; add %0, %%esp" ::"S"(shift), "D"(work) : "eax", "ecx", "edx", "memory");
}
