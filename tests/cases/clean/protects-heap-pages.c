// Protects pages of its heap blocks as guards, frees one that way and leaves another so at exit.
// expect: clean
// options: --leaks
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

static char *volatile kept;

static char *guarded(size_t size) {
    char *block = aligned_alloc(4096, size);
    CHECK(block && mprotect(block, 4096, PROT_NONE) == 0);
    memset(block + 4096, 1, size - 4096);
    return block;
}

int main(void) {
    for (int i = 0; i < 3; i++)
        free(guarded(40 << 20));
    free(guarded(1 << 20));
    kept = guarded(16 << 10);
    for (int i = 0; i < 20; i++)
        free(memset(malloc(1 << 20), 2, 1 << 20));
    puts("the guards were respected");
}
