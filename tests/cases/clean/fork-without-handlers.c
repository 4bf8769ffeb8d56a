// Forks by a raw system call, which runs no handlers, and works in both processes.
// expect: clean
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

static void work(void) {
    for (int i = 0; i < 50000; i++)
        free(strdup("in both processes"));
}

int main(void) {
    work();
    for (int i = 0; i < 3; i++) {
        pid_t child = (pid_t)syscall(SYS_fork);
        work();
        if (child == 0)
            _exit(0);
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    puts("three children finished");
}
