// Survives faults and an abort by jumping out of handlers that run on the ordinary stack, then exits normally.
// expect: clean
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

static sigjmp_buf recovery;
static char *volatile near_main;
static volatile int on_own_stack;

static void on_signal(int number) {
    char *here = __builtin_frame_address(0);
    on_own_stack += here < near_main && near_main - here < (1 << 20);
    siglongjmp(recovery, number);
}

__attribute__((noipa)) static void leave_from_deep(int depth) {
    volatile char untouched[4096];
    if (depth > 0)
        leave_from_deep(depth - 1);
    exit(untouched == NULL);
}

int main(void) {
    near_main = __builtin_frame_address(0);
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
    CHECK(signal(SIGSEGV, on_signal) == SIG_DFL && signal(SIGSEGV, on_signal) == on_signal);
    CHECK(signal(SIGFPE, on_signal) == SIG_DFL && signal(SIGABRT, on_signal) == SIG_DFL);
    char *volatile nowhere = NULL;
    volatile int zero = 0, result;
    for (int i = 0; i < 1000; i++) {
        if (!sigsetjmp(recovery, 1))
            result = (int)strlen(nowhere);
        if (!sigsetjmp(recovery, 1))
            result = i / zero;
    }
    if (!sigsetjmp(recovery, 1))
        abort();
    printf("%d handlers ran on the thread's own stack\n", on_own_stack);
    leave_from_deep(4);
}
