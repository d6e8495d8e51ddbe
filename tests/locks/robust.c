/* Robust mutexes whose owner ends at an awkward moment. All tasks are on one worker. */
#include "support.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

TestSuite(robust, .timeout = 60);

void __tsan_init(void) __attribute__((weak));

static pthread_mutex_t mutex;

static void make_mutex(int protocol)
{
    if (EMULATED || __tsan_init)
        cr_skip_test("neither an emulator nor ThreadSanitizer follows such an owner's end");
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    CHECK(!pthread_mutex_init(&mutex, &attributes));
}

static co_task *start_task(void *(*function)(void *), bool own_signals)
{
    co_task *task;
    CHECK(!co_spawn(&task, &(co_attr){.worker = CO_WORKER(0), .own_signals = own_signals}, function,
                    NULL));
    return task;
}

static void run_task(void *(*function)(void *))
{
    CHECK(!co_join(start_task(function, false), NULL, CO_FOREVER));
}

static pthread_t waiter;

static void *wait_for_mutex(void *unused)
{
    waiter = pthread_self();
    CHECK(!pthread_mutex_lock(&mutex));
    for (;;)
        pause();
    return unused;
}

static void end_task(int number)
{
    (void)number;
    pthread_exit(NULL); // NOLINT(bugprone-signal-handler,cert-sig30-c)
}

static void *unlock_and_signal(void *unused)
{
    CHECK(!pthread_mutex_lock(&mutex));
    co_task *task = start_task(wait_for_mutex, true);
    while (!waiter)
        co_gosched();
    CHECK(!pthread_mutex_unlock(&mutex) && !pthread_kill(waiter, SIGUSR1));
    CHECK(!co_join(task, NULL, CO_FOREVER));
    /* The handler may have come before the lock was taken. */
    int result = pthread_mutex_trylock(&mutex);
    CHECK((!result || result == EOWNERDEAD) && mutex.__data.__count == 1);
    return unused;
}

Test(robust, a_handler_that_ends_a_waiter_leaves_no_mutex_locked)
{
    make_mutex(PTHREAD_PRIO_NONE);
    cr_assert_neq(signal(SIGUSR1, end_task), SIG_ERR);
    run_task(unlock_and_signal);
}

static void *block_in_kernel(void *unused)
{
    pthread_mutex_lock(&mutex);
    return unused;
}

static void *end_with_waiter(void *unused)
{
    CHECK(!pthread_mutex_lock(&mutex));
    CHECK(!pthread_create(&waiter, NULL, block_in_kernel, NULL) && !pthread_detach(waiter));
    while (!(__atomic_load_n(&mutex.__data.__lock, __ATOMIC_RELAXED) & (int)FUTEX_WAITERS))
        usleep(200);
    return unused;
}

static void *find_taken(void *unused)
{
    CHECK_EQUAL(pthread_mutex_trylock(&mutex), EBUSY);
    CHECK_EQUAL(pthread_mutex_unlock(&mutex), EPERM);
    return unused;
}

Test(robust, a_mutex_that_stays_locked_lets_no_task_in)
{
    make_mutex(PTHREAD_PRIO_INHERIT);
    run_task(end_with_waiter);
    run_task(find_taken);
}
