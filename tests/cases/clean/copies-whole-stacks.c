// Saves its stack to the heap and later copies it back over the frames that are there, as continuations do.
// expect: clean
// flags: -O2
#define _GNU_SOURCE
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

static char *bottom, *saved, *saved_from;
static size_t saved_size;
static jmp_buf resume;
static int rounds;

__attribute__((noipa)) static void save(void) {
    char marker;
    saved_from = &marker;
    saved_size = (size_t)(bottom - saved_from);
    CHECK((saved = malloc(saved_size)));
    memcpy(saved, saved_from, saved_size);
}

__attribute__((noipa)) static int capture(int depth) {
    if (depth > 0)
        return capture(depth - 1) + 1;
    if (!setjmp(resume))
        save();
    return 0;
}

__attribute__((noipa)) static void restore(int depth) {
    volatile char ballast[200] = {0};
    if (depth > 0)
        restore(depth - 1);
    memcpy(saved_from, saved, saved_size);
    longjmp(resume, 1 + ballast[0]);
}

int main(void) {
    bottom = __builtin_frame_address(0);
    CHECK(capture(10) == 10);
    if (++rounds < 3)
        restore(30);
    printf("%d rounds\n", rounds);
}
