// Keeps its only pointers in awkward places: its own mapping, a block's middle, thread-local data, a running thread.
// expect: clean
// options: --leaks
// flags: -O2
#define _GNU_SOURCE
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

static __thread void *volatile local;
static char *volatile middle;
static atomic_int started;

static void *hold(void *block) {
    local = malloc(10);
    char *own = malloc(20);
    for (started++;;)
        __asm__ volatile("" : : "r"(own), "r"(block));
}

int main(void) {
    void **mapped = mmap(NULL, 1 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(mapped != MAP_FAILED && setlocale(LC_ALL, "C.UTF-8") && fopen("/dev/null", "r") && dlopen("libm.so.6", RTLD_NOW));
    void **list = mapped[100000] = malloc(16);
    list[1] = malloc(0);
    middle = (char *)malloc(100) + 50;
    local = strdup("the main thread's");
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, hold, malloc(30)) == 0);
    while (!started)
        sched_yield();
    char *volatile in_frame = malloc(40);
    puts("nothing is lost");
    exit(in_frame == NULL);
}
