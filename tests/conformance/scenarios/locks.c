/* Read-write locks, spinlocks and the locks of streams. */
#include "waiting.h"

#include <stdatomic.h>

static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static atomic_int readers;
static int counter;

static void count_slowly(void)
{
    int before = counter;
    poll(NULL, 0, 1);
    counter = before + 1;
}

static void read_and_write(void *unused)
{
    for (int round = 0; round < 4; round++) {
        CHECK(pthread_rwlock_rdlock(&rwlock) == 0);
        readers++;
        int seen = counter;
        poll(NULL, 0, 1);
        CHECK(counter == seen);
        readers--;
        CHECK(pthread_rwlock_unlock(&rwlock) == 0 && pthread_rwlock_wrlock(&rwlock) == 0);
        count_slowly();
        CHECK(readers == 0 && pthread_rwlock_unlock(&rwlock) == 0);
    }
}

static void remake(int (*set)(pthread_rwlockattr_t *, int), int value)
{
    pthread_rwlockattr_t attributes;
    CHECK(pthread_rwlockattr_init(&attributes) == 0 && set(&attributes, value) == 0);
    CHECK(pthread_rwlock_destroy(&rwlock) == 0 && pthread_rwlock_init(&rwlock, &attributes) == 0);
}

SCENARIO(a_read_write_lock_may_be_held_across_a_wait)
{
    run_mixed(6, read_and_write);
    remake(pthread_rwlockattr_setkind_np, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    run_mixed(6, read_and_write);
    remake(pthread_rwlockattr_setpshared, PTHREAD_PROCESS_SHARED);
    run_mixed(6, read_and_write);
    CHECK(counter == 3 * 8 * 4);
}

static void read_with_all_others(void *unused)
{
    CHECK(pthread_rwlock_timedrdlock(&rwlock, IN_MS(CLOCK_REALTIME, LONG_MS)) == 0);
    for (readers++; readers < 6;)
        nap();
    CHECK(pthread_rwlock_unlock(&rwlock) == 0);
}

static void run_readers(void *unused)
{
    run_many(6, read_with_all_others);
}

static void fail_to_write(void *unused)
{
    CHECK(pthread_rwlock_trywrlock(&rwlock) == EBUSY);
    CHECK_TIMES_OUT(pthread_rwlock_timedwrlock(&rwlock, IN_MS(CLOCK_REALTIME, SHORT_MS)) ==
                    ETIMEDOUT);
    CHECK_TIMES_OUT(pthread_rwlock_clockwrlock(&rwlock, CLOCK_MONOTONIC,
                                               IN_MS(CLOCK_MONOTONIC, SHORT_MS)) == ETIMEDOUT);
    CHECK(pthread_rwlock_timedwrlock(&rwlock, BAD_TIME) == EINVAL);
}

static void fail_to_read(void *unused)
{
    CHECK(pthread_rwlock_tryrdlock(&rwlock) == EBUSY);
    CHECK_TIMES_OUT(pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC,
                                               IN_MS(CLOCK_MONOTONIC, SHORT_MS)) == ETIMEDOUT);
}

SCENARIO(a_writer_keeps_out_other_tasks_and_then_lets_in_all_readers)
{
    CHECK(pthread_rwlock_trywrlock(&rwlock) == 0);
    CHECK(pthread_rwlock_wrlock(&rwlock) == EDEADLK && pthread_rwlock_rdlock(&rwlock) == EDEADLK);
    task *others = spawn(run_readers, NULL);
    join(spawn(fail_to_write, NULL));
    join(spawn(fail_to_read, NULL));
    CHECK(readers == 0 && pthread_rwlock_unlock(&rwlock) == 0);
    join(others);
}

static void write_once(void *unused)
{
    CHECK(pthread_rwlock_wrlock(&rwlock) == 0 && pthread_rwlock_unlock(&rwlock) == 0);
}

SCENARIO(a_waiting_writer_bars_readers_only_if_it_is_preferred)
{
    CHECK(pthread_rwlock_rdlock(&rwlock) == 0);
    task *writer = spawn(write_once, NULL);
    nap();
    CHECK(pthread_rwlock_rdlock(&rwlock) == 0);
    CHECK(pthread_rwlock_unlock(&rwlock) == 0 && pthread_rwlock_unlock(&rwlock) == 0);
    join(writer);

    remake(pthread_rwlockattr_setkind_np, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    CHECK(pthread_rwlock_rdlock(&rwlock) == 0);
    writer = spawn(write_once, NULL);
    while (pthread_rwlock_tryrdlock(&rwlock) == 0) {
        CHECK(pthread_rwlock_unlock(&rwlock) == 0);
        nap();
    }
    join(spawn(fail_to_read, NULL));
    CHECK(pthread_rwlock_unlock(&rwlock) == 0);
    join(writer);
}

static pthread_spinlock_t spinlock;

static void count_under_spinlock(void *unused)
{
    CHECK(pthread_spin_lock(&spinlock) == 0 && pthread_spin_trylock(&spinlock) == EBUSY);
    count_slowly();
    CHECK(pthread_spin_unlock(&spinlock) == 0);
}

SCENARIO(a_spinlock_may_be_held_across_a_wait)
{
    CHECK(pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE) == 0);
    run_mixed(3, count_under_spinlock);
    CHECK(counter == 5);
}

static FILE *stream;

static void find_stream_locked(void *unused)
{
    CHECK(ftrylockfile(stream) != 0);
}

static void count_under_stream_lock(void *unused)
{
    flockfile(stream);
    CHECK(ftrylockfile(stream) == 0);
    count_slowly();
    funlockfile(stream);
    join(spawn(find_stream_locked, NULL));
    count_slowly();
    funlockfile(stream);
}

SCENARIO(the_lock_of_a_stream_belongs_to_one_task)
{
    skip_under_thread_sanitizer();
    CHECK((stream = tmpfile()));
    run_mixed(6, count_under_stream_lock);
    CHECK(counter == 16 && fclose(stream) == 0);
}
