// Hands the kernel pointers that are not valid, and expects an error instead of a fault.
// expect: clean
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

#define REFUSED(call) ((call) == -1 && errno == EFAULT)

int main(void) {
    char *hole = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *volatile null = NULL;
    int ends[2];
    struct stat status;
    CHECK(hole != MAP_FAILED && pipe(ends) == 0 && write(ends[1], "x", 1) == 1);
    CHECK(REFUSED(open(hole, O_RDONLY)) && REFUSED(stat(null, &status)) && REFUSED(access(hole + 1, F_OK)));
    CHECK(REFUSED(write(ends[1], hole, 1)) && REFUSED(read(ends[0], hole, 1)));
    CHECK(REFUSED(readv(ends[0], (struct iovec *)hole, 1)) && REFUSED(readlink("/proc/self/exe", hole, 9)));
    CHECK(REFUSED(execve("/bin/true", (char *[]){"true", NULL}, (char **)hole)));
    printf("%s.\n", null);
}
