/* Seeded mixes of greedy tasks and threads, which take a lock again as soon as they have released
 * it, until a latecomer has had it too. A latecomer that starves hangs the test. There are no
 * spares, so nothing but the lock's own fairness lets it in. */
#include "support.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

enum kind {
    NATIVE_MUTEX,
    NATIVE_RWLOCK,
    NATIVE_SEMAPHORE,
    LIBC_MUTEX,
    LIBC_RWLOCK,
    LIBC_SEMAPHORE,
    LIBC_SPINLOCK,
    KINDS,
};

/* What a greedy one does while it has the lock. */
enum habit { SLEEPS, WRITES, DOES_NOTHING, HABITS };

enum { MOST_GREEDY = 3, HOLD_US = 250 };

static struct mix {
    enum kind kind;
    enum habit habit;
    bool greedy_read, latecomer_reads;
    co_mutex mutex;
    co_rwlock rwlock;
    co_semaphore semaphore;
    pthread_mutex_t libc_mutex;
    pthread_rwlock_t libc_rwlock;
    sem_t libc_semaphore;
    pthread_spinlock_t libc_spinlock;
    atomic_int rounds, writers;
    atomic_bool served;
} mix;

static int sink;

static void take(bool reading)
{
    switch (mix.kind) {
    case NATIVE_MUTEX:
        co_mutex_lock(&mix.mutex);
        break;
    case NATIVE_RWLOCK:
        (reading ? co_rwlock_rdlock : co_rwlock_wrlock)(&mix.rwlock);
        break;
    case NATIVE_SEMAPHORE:
        CHECK_EQUAL(co_semaphore_acquire(&mix.semaphore, 1, CO_FOREVER), 0);
        break;
    case LIBC_MUTEX:
        CHECK_EQUAL(pthread_mutex_lock(&mix.libc_mutex), 0);
        break;
    case LIBC_RWLOCK:
        CHECK(!(reading ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&mix.libc_rwlock));
        break;
    case LIBC_SEMAPHORE:
        CHECK((mix.habit != DOES_NOTHING && !sem_trywait(&mix.libc_semaphore)) ||
              !sem_wait(&mix.libc_semaphore));
        break;
    default:
        CHECK_EQUAL(pthread_spin_lock(&mix.libc_spinlock), 0);
    }
    CHECK_EQUAL(reading ? mix.writers : mix.writers++, 0);
}

static void release(bool reading)
{
    mix.writers -= !reading;
    switch (mix.kind) {
    case NATIVE_MUTEX:
        co_mutex_unlock(&mix.mutex);
        break;
    case NATIVE_RWLOCK:
        (reading ? co_rwlock_rdunlock : co_rwlock_wrunlock)(&mix.rwlock);
        break;
    case NATIVE_SEMAPHORE:
        co_semaphore_release(&mix.semaphore, 1);
        break;
    case LIBC_MUTEX:
        CHECK_EQUAL(pthread_mutex_unlock(&mix.libc_mutex), 0);
        break;
    case LIBC_RWLOCK:
        CHECK_EQUAL(pthread_rwlock_unlock(&mix.libc_rwlock), 0);
        break;
    case LIBC_SEMAPHORE:
        CHECK_EQUAL(sem_post(&mix.libc_semaphore), 0);
        break;
    default:
        CHECK_EQUAL(pthread_spin_unlock(&mix.libc_spinlock), 0);
    }
}

static void *be_greedy(void *unused)
{
    while (!mix.served) {
        take(mix.greedy_read);
        mix.rounds++;
        if (mix.habit == SLEEPS)
            usleep(HOLD_US);
        else if (mix.habit == WRITES)
            CHECK_EQUAL(write(sink, ".", 1), 1);
        release(mix.greedy_read);
    }
    return unused;
}

/* Returns how often the others took the lock while it waited. */
static void *come_late(void *unused)
{
    (void)unused;
    int before = mix.rounds;
    take(mix.latecomer_reads);
    int overtaken = mix.rounds - before;
    mix.served = true;
    release(mix.latecomer_reads);
    return AS_POINTER(overtaken);
}

static void set_up(enum kind kind, enum habit habit, unsigned *seed)
{
    mix = (struct mix){kind, habit, .semaphore = CO_SEMAPHORE_INIT(1)};
    sem_init(&mix.libc_semaphore, 0, 1);
    pthread_spin_init(&mix.libc_spinlock, PTHREAD_PROCESS_PRIVATE);
    int readers = kind == NATIVE_RWLOCK || kind == LIBC_RWLOCK ? rand_r(seed) % 3 : 0;
    mix.greedy_read = readers == 1;
    mix.latecomer_reads = readers == 2;
}

static void run_mix(enum kind kind, unsigned seed)
{
    static const int worker_counts[] = {1, 1, 2, 8};
    set_up(kind, (enum habit)(seed % HABITS), &seed);
    co_config config = {.workers = worker_counts[rand_r(&seed) % 4], .spares = CO_NO_SPARES};
    config.thread_identity = rand_r(&seed) % 4 ? CO_IDENTITY_TASK : CO_IDENTITY_WORKER;
    /* Readers that overlap keep a writer out of libc's lock, as they do on threads. */
    int greedy = kind == LIBC_RWLOCK && mix.greedy_read ? 1 : 1 + rand_r(&seed) % MOST_GREEDY;
    bool has_thread = rand_r(&seed) % 4 == 0 && !(kind == LIBC_SPINLOCK && greedy > 1);
    cr_assert_eq(co_start(&config), 0);

    pthread_t thread;
    co_task *tasks[MOST_GREEDY];
    if (has_thread)
        cr_assert_eq(pthread_create(&thread, NULL, be_greedy, NULL), 0);
    for (int i = has_thread; i < greedy; i++)
        tasks[i] =
            spawn_with(&(co_attr){.worker = rand_r(&seed) % 4 ? 0 : CO_WORKER(0)}, be_greedy, NULL);
    while (mix.rounds < 3)
        usleep(100);
    intptr_t overtaken = join(
        spawn_with(&(co_attr){.worker = rand_r(&seed) % 2 ? 0 : CO_WORKER(0)}, come_late, NULL));
    /* On one thread the system's scheduler has no say. Each waiter ahead, and the latecomer itself,
     * is passed over for a millisecond and then once more. */
    if (config.workers == 1 && !has_thread && mix.habit == SLEEPS)
        cr_assert_leq(overtaken, greedy * (1000 / HOLD_US + 3), "%d rounds of %d others",
                      (int)overtaken, greedy);

    if (has_thread)
        pthread_join(thread, NULL);
    for (int i = has_thread; i < greedy; i++)
        join(tasks[i]);
    stop_runtime();
}

static void run_mixes(enum kind kind)
{
    const char *wanted = getenv("MIXES");
    unsigned mixes = wanted ? (unsigned)strtoul(wanted, NULL, 10) : 24;
    sink = open("/dev/null", O_WRONLY);
    for (unsigned seed = 0; seed < mixes; seed++)
        run_mix(kind, seed * KINDS + kind);
}

#define MIXES(name, kind)  \
    Test(starvation, name) \
    {                      \
        run_mixes(kind);   \
    }

MIXES(a_mutex, NATIVE_MUTEX)
MIXES(a_read_write_lock, NATIVE_RWLOCK)
MIXES(a_semaphore, NATIVE_SEMAPHORE)
MIXES(a_pthread_mutex, LIBC_MUTEX)
MIXES(a_pthread_read_write_lock, LIBC_RWLOCK)
MIXES(a_posix_semaphore, LIBC_SEMAPHORE)
MIXES(a_pthread_spinlock, LIBC_SPINLOCK)
