// cutrace skips the bad free, so neither the output nor the status shows it. The time in the output is no obstacle.
// expect: kind=uninitialised region=heap object=32 offset=16 member=job::log
// expect-32: kind=uninitialised region=heap object=20 offset=8 member=job::log
// command: hunt
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct job { struct timespec started; char *volatile log; long long id; };

int main(void) {
  struct job *job = malloc(sizeof *job); // allocated
  clock_gettime(CLOCK_REALTIME, &job->started);
  printf("started at %ld\n", job->started.tv_nsec);
  free(job->log);
}
