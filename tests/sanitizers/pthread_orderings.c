/* The orderings of libc's locks where they park a task. */
#include "orderings.h"

#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static bool signalled;

/* clang-format off */
static void lock(void) { OK(pthread_mutex_lock(&mutex)); }
static void unlock(void) { OK(pthread_mutex_unlock(&mutex)); }
static void pass_mutex(void) { lock(); unlock(); }
static void lock_to_write(void) { OK(pthread_rwlock_wrlock(&rwlock)); }
static void unlock_rwlock(void) { OK(pthread_rwlock_unlock(&rwlock)); }
static void pass_as_reader(void) { OK(pthread_rwlock_rdlock(&rwlock)); unlock_rwlock(); }
static void give_signal(void) { lock(); signalled = true; OK(pthread_cond_signal(&condition)); unlock(); }
static void make_semaphore(void) { OK(sem_init(&semaphore, 0, 0)); }
static void make_shared_semaphore(void) { OK(sem_init(&semaphore, 1, 0)); }
static void do_post(void) { OK(sem_post(&semaphore)); }
static void do_wait(void) { OK(sem_wait(&semaphore)); }
static void make_barrier(void) { OK(pthread_barrier_init(&barrier, NULL, 2)); }
static void meet(void) { pthread_barrier_wait(&barrier); }
/* clang-format on */

static void take_signal(void)
{
    lock();
    while (!signalled)
        OK(pthread_cond_wait(&condition, &mutex));
    signalled = false;
    unlock();
}

const struct ordering pthread_orderings[] = {
    {"pthread mutex", unlock, pass_mutex, .prepare = lock},
    {"pthread rwlock", unlock_rwlock, pass_as_reader, .prepare = lock_to_write},
    {"pthread condition", give_signal, take_signal},
    {"pthread semaphore", do_post, do_wait, make_semaphore},
    {"pthread shared semaphore", do_post, do_wait, make_shared_semaphore},
    {"pthread barrier", meet, meet, make_barrier},
    {NULL},
};
