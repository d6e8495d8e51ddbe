/* Tasks and plain threads share libc's objects, while a signal handler posts. Every wait that has
 * no timeout depends on an exact wake-up, so a lost one hangs the round. */
#include "stress.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

enum { TASKS = 8, THREADS = 2, PARTIES = TASKS + THREADS, EACH = 60, SLOTS = 2 };

static struct shared {
    pthread_mutex_t mutex;
    pthread_cond_t has_item, has_room;
    pthread_rwlock_t rwlock;
    pthread_barrier_t barrier;
    pthread_once_t once;
    sem_t permits, signals;
    int initialisations, items, moved, written, copy;
    _Atomic int permitted;
} * shared;

static struct timespec soon(uint64_t *random)
{
    int64_t ns = co_now() + (int64_t)random_below(random, 200000);
    return (struct timespec){ns / CO_SEC(1), ns % CO_SEC(1)};
}

static void initialise(void)
{
    co_gosched();
    shared->initialisations++;
}

static void lock(uint64_t *random)
{
    uint64_t choice = random_below(random, 4);
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec = (until.tv_nsec + (long)random_below(random, 200000)) % CO_SEC(1);
    if (choice == 0 && !pthread_mutex_trylock(&shared->mutex))
        return;
    if (choice == 1 && !pthread_mutex_timedlock(&shared->mutex, &until))
        return;
    CHECK_EQUAL(pthread_mutex_lock(&shared->mutex), 0);
}

static void move_item(uint64_t *random, bool producing)
{
    lock(random);
    while (shared->items == (producing ? SLOTS : 0)) {
        pthread_cond_t *condition = producing ? &shared->has_room : &shared->has_item;
        struct timespec until = soon(random);
        if (random_below(random, 4))
            CHECK_EQUAL(pthread_cond_wait(condition, &shared->mutex), 0);
        else
            pthread_cond_clockwait(condition, &shared->mutex, CLOCK_MONOTONIC, &until);
    }
    int moved = shared->moved;
    random_pause(random);
    shared->moved = moved + 1;
    shared->items += producing ? 1 : -1;
    CHECK_EQUAL(pthread_mutex_unlock(&shared->mutex), 0);
    pthread_cond_signal(producing ? &shared->has_item : &shared->has_room);
}

static void read_and_write(uint64_t *random)
{
    CHECK_EQUAL(pthread_rwlock_rdlock(&shared->rwlock), 0);
    random_pause(random);
    CHECK_EQUAL(shared->copy, shared->written);
    CHECK_EQUAL(pthread_rwlock_unlock(&shared->rwlock), 0);
    CHECK_EQUAL(pthread_rwlock_wrlock(&shared->rwlock), 0);
    shared->written++;
    random_pause(random);
    shared->copy++;
    CHECK_EQUAL(pthread_rwlock_unlock(&shared->rwlock), 0);
}

static void take(sem_t *semaphore, uint64_t *random)
{
    struct timespec until = soon(random);
    if (random_below(random, 2) || sem_clockwait(semaphore, CLOCK_MONOTONIC, &until))
        while (sem_wait(semaphore))
            CHECK_EQUAL(errno, EINTR);
}

static void post_from_handler(int number)
{
    (void)number;
    sem_post(&shared->signals);
}

static void use_permit(uint64_t *random)
{
    take(&shared->permits, random);
    CHECK(++shared->permitted <= SLOTS);
    random_pause(random);
    shared->permitted--;
    sem_post(&shared->permits);
    CHECK_EQUAL(raise(SIGUSR1), 0);
    random_pause(random);
    take(&shared->signals, random);
}

/* The lowest bit of the seed says whether it produces. */
static void *take_part(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    pthread_once(&shared->once, initialise);
    CHECK_EQUAL(shared->initialisations, 1);
    for (int i = 1; i <= EACH; i++) {
        move_item(&random, AS_NUMBER(seed) % 2);
        if (i % 4 == 0)
            read_and_write(&random);
        if (i % 4 == 1)
            use_permit(&random);
        if (i % 20 == 0)
            pthread_barrier_wait(&shared->barrier);
    }
    return NULL;
}

static void set_up(uint64_t *random)
{
    pthread_mutexattr_t for_mutex;
    pthread_rwlockattr_t for_rwlock;
    pthread_mutexattr_init(&for_mutex);
    pthread_mutexattr_settype(&for_mutex, (int)random_below(random, 4));
    pthread_rwlockattr_init(&for_rwlock);
    pthread_rwlockattr_setkind_np(&for_rwlock, (int)random_below(random, 3));
    CHECK((shared = calloc(1, sizeof *shared)));
    CHECK(!pthread_mutex_init(&shared->mutex, &for_mutex) &&
          !pthread_rwlock_init(&shared->rwlock, &for_rwlock) &&
          !pthread_barrier_init(&shared->barrier, NULL, PARTIES) &&
          !sem_init(&shared->permits, 0, SLOTS) && !sem_init(&shared->signals, 0, 0));
    CHECK(signal(SIGUSR1, post_from_handler) != SIG_ERR);
}

void stress_round(uint64_t *random)
{
    set_up(random);
    co_task *tasks[TASKS];
    pthread_t threads[THREADS];
    for (int i = 0; i < PARTIES; i++) {
        void *seed = AS_POINTER(AS_NUMBER(random_seed(random)) * 2 + i % 2);
        if (i < TASKS)
            tasks[i] = stress_spawn(random, take_part, seed);
        else
            CHECK_EQUAL(pthread_create(&threads[i - TASKS], NULL, take_part, seed), 0);
    }
    co_cancel(tasks[0]);
    for (int i = 0; i < TASKS; i++)
        stress_join(tasks[i]);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
    CHECK_EQUAL(shared->moved, PARTIES * EACH);
    CHECK_EQUAL(shared->written, PARTIES * EACH / 4);
    CHECK_EQUAL(pthread_mutex_destroy(&shared->mutex), 0);
    free(shared);
}
