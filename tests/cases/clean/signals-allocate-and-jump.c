// A timer signal allocates in the middle of copies, and later jumps out of them.
// expect: clean
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

static sigjmp_buf timeout;
static volatile sig_atomic_t ticks;

static void on_tick(int number) {
    char *note = malloc(20 + ticks % 5000);
    CHECK(note);
    free(strcpy(note, "tick"));
    if (++ticks > 200)
        siglongjmp(timeout, number);
}

int main(void) {
    char *from = calloc(1, 64), *to = malloc(64);
    struct itimerval often = {{0, 300}, {0, 300}}, never = {{0, 0}, {0, 0}};
    CHECK(from && to && signal(SIGALRM, on_tick) != SIG_ERR);
    if (!sigsetjmp(timeout, 1))
        CHECK(setitimer(ITIMER_REAL, &often, NULL) == 0);
    while (ticks < 300)
        memcpy(to, from, 1 + strlen(from));
    CHECK(signal(SIGALRM, SIG_IGN) != SIG_ERR && setitimer(ITIMER_REAL, &never, NULL) == 0);
    free(from);
    free(to);
    puts("every timeout was taken");
}
