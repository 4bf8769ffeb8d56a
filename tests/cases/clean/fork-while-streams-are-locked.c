// Forks while one thread holds the list of streams and another allocates inside a stream's lock.
// expect: clean
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

static atomic_int running = 1;

static void *read_lines(void *stream) {
    while (running) {
        char *line = NULL;
        size_t size = 0;
        rewind(stream);
        CHECK(getline(&line, &size, stream) > 0);
        free(line);
    }
    return NULL;
}

static void *flush_all(void *unused) {
    while (running)
        fflush(NULL), sched_yield();
    return unused;
}

int main(void) {
    FILE *stream = tmpfile();
    CHECK(stream && fprintf(stream, "%200000d\n", 1) > 0 && fflush(stream) == 0);
    pthread_t threads[2];
    CHECK(pthread_create(&threads[0], NULL, read_lines, stream) == 0 && pthread_create(&threads[1], NULL, flush_all, NULL) == 0);
    for (int i = 0; i < 60; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        CHECK(waitpid(child, NULL, 0) == child);
    }
    running = 0;
    CHECK(pthread_join(threads[0], NULL) == 0 && pthread_join(threads[1], NULL) == 0);
    puts("no deadlock");
}
