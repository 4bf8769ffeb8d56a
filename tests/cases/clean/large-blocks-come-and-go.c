// Grows, shrinks and reuses blocks of many megabytes, and expects what it frees to go back to the system.
// expect: clean
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

enum { MIB = 1 << 20, SMALL = 3000000 };

static long resident_mib(void) {
    long pages = 0;
    FILE *status = fopen("/proc/self/statm", "r");
    CHECK(status && fscanf(status, "%*d %ld", &pages) == 1 && fclose(status) == 0);
    return pages * 4096 / MIB;
}

static void *fill(void *blocks) {
    for (int i = 0; i < SMALL; i++)
        CHECK((((char **)blocks)[i] = calloc(1, 80)));
    return NULL;
}

int main(void) {
    char *block = NULL;
    for (size_t size = MIB, before = 0; size < 100 * MIB; before = size, size += size / 2) {
        CHECK((block = realloc(block, size)) && (before == 0 || (block[0] == 1 && block[before - 1] == 1)));
        memset(block + before, 1, size - before);
    }
    CHECK((block = realloc(block, 3 * MIB)) && block[3 * MIB - 1] == 1);
    free(block);
    for (int i = 0; i < 10; i++) {
        CHECK((block = calloc(1, 5 * MIB)) && block[0] == 0 && block[5 * MIB - 1] == 0);
        free(memset(block, 2, 5 * MIB));
    }

    // The thread that allocated them is gone when they are freed.
    char **blocks = malloc(SMALL * sizeof *blocks);
    pthread_t thread;
    CHECK(blocks && pthread_create(&thread, NULL, fill, blocks) == 0 && pthread_join(thread, NULL) == 0);
    long full = resident_mib();
    for (int i = 0; i < SMALL; i++)
        free(blocks[i]);
    free(blocks);
    malloc_trim(0);
    CHECK(resident_mib() < full / 2);
    puts("the memory went back");
}
