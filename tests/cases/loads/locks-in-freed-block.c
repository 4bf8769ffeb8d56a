// expect: kind=use-after-free call=pthread_mutex_trylock
// expect: kind=use-after-free call=pthread_mutex_unlock
// expect: kind=use-after-free call=sem_trywait
// expect: kind=use-after-free call=pthread_cond_signal
// expect: kind=use-after-free call=pthread_cond_timedwait
// options: --sampling 0
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

// The locks lie past what a free fills, so that the calls return.
struct queue { char items[8192]; pthread_mutex_t lock; pthread_cond_t ready; sem_t room; };

int main(void) {
  struct queue *volatile queue = calloc(1, sizeof *queue); // allocated
  free(queue); // freed
  pthread_mutex_trylock(&queue->lock);
  pthread_cond_timedwait(&queue->ready, &queue->lock, &(struct timespec){0});
  pthread_mutex_unlock(&queue->lock);
  pthread_cond_signal(&queue->ready);
  sem_trywait(&queue->room);
}
