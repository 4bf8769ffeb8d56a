// One thread frees a mutex and a semaphore while another is still returning from its call on them.
// expect: clean
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#define COUNT 3000
static struct shared { pthread_mutex_t lock; int owners; } *objects[COUNT];
static sem_t *done[COUNT];

static void *release_all(void *is_poster) {
  for (int i = 0; i < COUNT; i++) {
    pthread_mutex_lock(&objects[i]->lock);
    int is_last = --objects[i]->owners == 0;
    pthread_mutex_unlock(&objects[i]->lock);
    if (is_last) pthread_mutex_destroy(&objects[i]->lock), free(objects[i]);
    if (is_poster) sem_post(done[i]);
    else sem_wait(done[i]), sem_destroy(done[i]), free(done[i]);
  }
  return NULL;
}

int main(void) {
  for (int i = 0; i < COUNT; i++) {
    *(objects[i] = malloc(sizeof **objects)) = (struct shared){PTHREAD_MUTEX_INITIALIZER, 2};
    sem_init(done[i] = malloc(sizeof **done), 0, 0);
  }
  pthread_t other;
  pthread_create(&other, NULL, release_all, &other);
  release_all(NULL);
  pthread_join(other, NULL);
}
