/* The read-write lock, the condition variable, the semaphore and the once. */
#include "support.h"

#include <signal.h>
#include <string.h>

static co_rwlock lock;
static co_mutex mutex;
static co_cond cond;
static co_semaphore semaphore;
static co_once once;

static co_task *park(co_fn fn, intptr_t number)
{
    co_task *task = spawn(fn, AS_POINTER(number));
    await_parked(task);
    return task;
}

static bool still_waits(co_task *task)
{
    return co_join(task, NULL, co_after(CO_US(200))) == -ETIMEDOUT;
}

static void cancel(co_task *task)
{
    co_cancel(task);
    CHECK_EQUAL(join(task), -ECANCELED);
}

static void *take_lock(void *to_write)
{
    return AS_POINTER(
        (to_write ? co_rwlock_timedwrlock : co_rwlock_timedrdlock)(&lock, CO_FOREVER));
}

TEST_EVERYWHERE(rwlock, readers_and_writers_take_turns)
{
    co_rwlock_rdlock(&lock);
    CHECK(!co_rwlock_tryrdlock(&lock) && co_rwlock_trywrlock(&lock) == -EBUSY);
    co_task *writer = park(take_lock, true);
    CHECK_EQUAL(co_rwlock_tryrdlock(&lock), -EBUSY);
    co_task *early_reader = park(take_lock, false);
    co_task *next_writer = park(take_lock, true);
    co_task *late_reader = park(take_lock, false);
    co_rwlock_rdunlock(&lock);
    CHECK(still_waits(writer));
    co_rwlock_rdunlock(&lock);
    CHECK(!join(writer) && still_waits(early_reader));
    co_rwlock_wrunlock(&lock);
    CHECK(!join(early_reader) && !join(late_reader) && still_waits(next_writer));
    co_rwlock_rdunlock(&lock);
    co_rwlock_rdunlock(&lock);
    CHECK_EQUAL(join(next_writer), 0);
    CHECK_EQUAL(co_rwlock_timedrdlock(&lock, co_after(CO_US(200))), -ETIMEDOUT);
    co_rwlock_wrunlock(&lock);
    CHECK_EQUAL(lock.word, 0);
}

TEST_EVERYWHERE(rwlock, a_writer_that_gives_up_lets_in_the_readers_behind_it)
{
    co_rwlock_rdlock(&lock);
    co_task *writer = park(take_lock, true);
    co_task *reader = park(take_lock, false);
    cancel(writer);
    CHECK_EQUAL(join(reader), 0);
    co_rwlock_rdunlock(&lock);
    co_rwlock_rdunlock(&lock);
    CHECK_EQUAL(lock.word, 0);
}

static void *await_signal(void *unused)
{
    (void)unused;
    co_mutex_lock(&mutex);
    int error = co_cond_wait(&cond, &mutex, CO_FOREVER);
    co_mutex_unlock(&mutex);
    return AS_POINTER(error);
}

TEST_EVERYWHERE(cond, signals_the_oldest_and_broadcasts_to_all)
{
    co_cond_signal(&cond);
    co_task *waiters[4];
    for (int i = 0; i < 4; i++)
        waiters[i] = park(await_signal, 0);
    cancel(waiters[0]);
    co_cond_signal(&cond);
    CHECK(!join(waiters[1]) && still_waits(waiters[2]));
    co_cond_broadcast(&cond);
    CHECK(!join(waiters[2]) && !join(waiters[3]));
    co_mutex_lock(&mutex);
    CHECK_EQUAL(co_cond_wait(&cond, &mutex, co_after(CO_US(200))), -ETIMEDOUT);
    co_mutex_unlock(&mutex);
}

static void *acquire(void *count)
{
    return AS_POINTER(co_semaphore_acquire(&semaphore, (int)AS_NUMBER(count), CO_FOREVER));
}

TEST_EVERYWHERE(semaphore, serves_in_order)
{
    semaphore = (co_semaphore)CO_SEMAPHORE_INIT(2);
    co_task *large = park(acquire, 3);
    co_task *small = park(acquire, 1);
    co_task *huge = park(acquire, 9);
    co_task *last = park(acquire, 1);
    CHECK_EQUAL(co_semaphore_tryacquire(&semaphore, 1), -EBUSY);
    co_semaphore_release(&semaphore, 1);
    CHECK(!join(large) && still_waits(small));
    co_semaphore_release(&semaphore, 3);
    CHECK(!join(small) && still_waits(last));
    cancel(huge);
    CHECK_EQUAL(join(last), 0);
    CHECK_EQUAL(co_semaphore_acquire(&semaphore, 2, co_after(CO_US(200))), -ETIMEDOUT);
    CHECK_EQUAL(co_semaphore_acquire(&semaphore, -1, CO_FOREVER), -EINVAL);
    CHECK(!co_semaphore_tryacquire(&semaphore, 1) && !semaphore.word);
}

static int calls;

static int initialise(void *unused)
{
    calls++;
    CHECK_EQUAL(co_once_call(&once, initialise, unused, CO_FOREVER), -EDEADLK);
    return co_semaphore_acquire(&semaphore, 1, CO_FOREVER);
}

static void *ask_for_once(void *unused)
{
    return AS_POINTER(co_once_call(&once, initialise, unused, CO_FOREVER));
}

TEST_EVERYWHERE(once, passes_the_turn_on_after_a_failure_and_never_after_a_success)
{
    once = (co_once){0};
    calls = 0;
    co_task *first = park(ask_for_once, 0);
    co_task *second = park(ask_for_once, 0);
    co_task *third = park(ask_for_once, 0);
    cancel(first);
    CHECK_EQUAL(co_once_call(&once, initialise, NULL, co_after(CO_US(200))), -ETIMEDOUT);
    co_semaphore_release(&semaphore, 1);
    CHECK(!join(third) && !join(second) && !ask_for_once(NULL));
    CHECK_EQUAL(calls, 2);
}

static void unlock_the_wrong_way(void)
{
    co_rwlock_wrlock(&lock);
    co_rwlock_rdunlock(&lock);
}

static void *wait_on_a_local(void *kind)
{
    co_cond local_cond = {0};
    co_semaphore local_semaphore = {0};
    co_rwlock local_lock = {0};
    co_mutex_lock(&mutex);
    co_rwlock_wrlock(&local_lock);
    if (AS_NUMBER(kind) == 0)
        co_cond_wait(&local_cond, &mutex, CO_FOREVER);
    else if (AS_NUMBER(kind) == 1)
        co_semaphore_acquire(&local_semaphore, 1, CO_FOREVER);
    else
        co_rwlock_rdlock(&local_lock);
    return NULL;
}

static int local_kind;

static void wait_in_a_shared_stack(void)
{
    join(spawn_with(&(co_attr){.shared_stack = true}, wait_on_a_local, AS_POINTER(local_kind)));
}

Test(locks, misuse_aborts)
{
    cr_assert(strstr(run_in_child(unlock_the_wrong_way, SIGABRT), "that no reader holds"));
    for (local_kind = 0; local_kind < 3; local_kind++)
        cr_assert(strstr(run_in_child(wait_in_a_shared_stack, SIGABRT), "shared stack"));
}
