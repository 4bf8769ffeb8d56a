// Under guard pages, blocks keep malloc's alignment, start zeroed from calloc and survive realloc.
// expect: clean
// options: --guard
#define _GNU_SOURCE
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

int main(void) {
    for (size_t size = 0; size < (8 << 20); size += 1 + size / 3) {
        char *block = calloc(1, size), *aligned = memalign(8192, size);
        CHECK(block && aligned && (size_t)block % 16 == 0 && (size_t)aligned % 8192 == 0);
        CHECK(size == 0 || (block[0] == 0 && block[size - 1] == 0));
        memset(block, 1, size);
        memset(aligned, 1, size);
        CHECK((block = realloc(block, 2 * size + 1)) && memcmp(block, aligned, size) == 0);
        free(block);
        free(aligned);
    }
    puts("every size behaved");
}
