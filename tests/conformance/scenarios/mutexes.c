/* Mutexes of every kind. */
#include "waiting.h"

#include <stdatomic.h>
#include <threads.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int counter, fd[2];

static void make(pthread_mutex_t *made, int type, int (*set)(pthread_mutexattr_t *, int), int value)
{
    pthread_mutexattr_t attributes;
    CHECK(pthread_mutexattr_init(&attributes) == 0);
    CHECK(pthread_mutexattr_settype(&attributes, type) == 0);
    CHECK(!set || set(&attributes, value) == 0);
    CHECK(pthread_mutex_init(made, &attributes) == 0);
}

/* Runs the check on a mutex of the type with each of the attributes that change how it works. */
static void for_each_kind(int type, void (*check)(void))
{
    static const struct {
        int (*set)(pthread_mutexattr_t *, int);
        int value;
    } kinds[] = {{NULL, 0},
                 {pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED},
                 {pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST},
                 {pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT}};
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        make(&mutex, type, kinds[i].set, kinds[i].value);
        check();
        CHECK(pthread_mutex_destroy(&mutex) == 0);
    }
}

static void count_slowly(void *unused)
{
    CHECK(pthread_mutex_lock(&mutex) == 0);
    int before = counter;
    poll(NULL, 0, 2);
    counter = before + 1;
    CHECK(pthread_mutex_unlock(&mutex) == 0);
}

static void check_exclusion(void)
{
    counter = 0;
    run_mixed(8, count_slowly);
    CHECK(counter == 10);
}

SCENARIO(a_mutex_may_be_held_across_a_wait)
{
    for_each_kind(PTHREAD_MUTEX_NORMAL, check_exclusion);
}

SCENARIO(mutexes_of_the_other_types_may_be_too)
{
    for_each_kind(PTHREAD_MUTEX_RECURSIVE, check_exclusion);
    for_each_kind(PTHREAD_MUTEX_ERRORCHECK, check_exclusion);
    for_each_kind(PTHREAD_MUTEX_ADAPTIVE_NP, check_exclusion);
}

static void find_it_taken(void *unused)
{
    CHECK(pthread_mutex_trylock(&mutex) == EBUSY);
    CHECK_TIMES_OUT(pthread_mutex_timedlock(&mutex, IN_MS(CLOCK_REALTIME, SHORT_MS)) == ETIMEDOUT);
    CHECK_MISUSE(pthread_mutex_unlock(&mutex) == EPERM);
}

static void check_recursion(void)
{
    CHECK(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_lock(&mutex) == 0);
    CHECK(pthread_mutex_trylock(&mutex) == 0);
    counter = 0;
    task *waiter = spawn(count_slowly, NULL);
    for (int i = 0; i < 3; i++) {
        join(spawn(find_it_taken, NULL));
        CHECK(counter == 0 && pthread_mutex_unlock(&mutex) == 0);
    }
    CHECK_MISUSE(pthread_mutex_unlock(&mutex) == EPERM);
    join(waiter);
}

SCENARIO(a_recursive_mutex_belongs_to_one_task)
{
    for_each_kind(PTHREAD_MUTEX_RECURSIVE, check_recursion);
}

static void check_errors(void)
{
    CHECK_MISUSE(pthread_mutex_unlock(&mutex) == EPERM);
    CHECK(pthread_mutex_lock(&mutex) == 0);
    CHECK(pthread_mutex_lock(&mutex) == EDEADLK);
    CHECK(pthread_mutex_timedlock(&mutex, IN_MS(CLOCK_REALTIME, LONG_MS)) == EDEADLK);
    join(spawn(find_it_taken, NULL));
    CHECK(pthread_mutex_unlock(&mutex) == 0);
}

SCENARIO(an_error_checking_mutex_tells_tasks_apart)
{
    for_each_kind(PTHREAD_MUTEX_ERRORCHECK, check_errors);
}

static void time_out_and_then_lock(void *unused)
{
    errno = EDOM;
    CHECK_TIMES_OUT(pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC,
                                            IN_MS(CLOCK_MONOTONIC, SHORT_MS)) == ETIMEDOUT);
    CHECK(pthread_mutex_timedlock(&mutex, &(struct timespec){.tv_sec = -1}) == ETIMEDOUT);
    CHECK(pthread_mutex_timedlock(&mutex, BAD_TIME) == EINVAL);
    CHECK(pthread_mutex_clocklock(&mutex, CLOCK_BOOTTIME, &(struct timespec){0}) == EINVAL);
    CHECK(errno == EDOM);
    send_x(AS_ARG(fd[1]));
    CHECK(pthread_mutex_timedlock(&mutex, IN_MS(CLOCK_REALTIME, LONG_MS)) == 0);
    CHECK(pthread_mutex_unlock(&mutex) == 0);
}

SCENARIO(timed_locks_time_out_and_check_their_arguments)
{
    unix_pair(fd);
    CHECK(pthread_mutex_timedlock(&mutex, BAD_TIME) == 0);
    CHECK_TIMES_OUT(pthread_mutex_timedlock(&mutex, IN_MS(CLOCK_REALTIME, SHORT_MS)) == ETIMEDOUT);
    task *other = spawn(time_out_and_then_lock, NULL);
    expect_x(AS_ARG(fd[0]));
    nap();
    CHECK(pthread_mutex_unlock(&mutex) == 0);
    join(other);
}

static void hold_until_told(void *held)
{
    CHECK(pthread_mutex_lock(held) == 0);
    send_x(AS_ARG(fd[0]));
    expect_x(AS_ARG(fd[0]));
    CHECK(pthread_mutex_unlock(held) == 0);
}

static void lock_while_a_task_releases(pthread_mutex_t *held)
{
    expect_x(AS_ARG(fd[1]));
    task *teller = soon(send_x, AS_ARG(fd[1]));
    CHECK(pthread_mutex_lock(held) == 0 && pthread_mutex_unlock(held) == 0);
    join(teller);
}

SCENARIO(a_thread_that_holds_a_mutex_may_need_a_task)
{
    unix_pair(fd);
    pthread_t holder = soon_on_thread(hold_until_told, &mutex);
    lock_while_a_task_releases(&mutex);
    CHECK(pthread_join(holder, NULL) == 0);
}

SCENARIO(so_may_a_process_that_holds_a_mutex)
{
    unix_pair(fd);
    pthread_mutex_t *shared = shared_memory(sizeof(pthread_mutex_t));
    make(shared, PTHREAD_MUTEX_RECURSIVE, pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
    pid_t child = fork();
    if (child == 0) {
        hold_until_told(shared);
        _exit(0);
    }
    lock_while_a_task_releases(shared);
    expect_exit(child, 0);
}

static void end_as_holder(void *unused)
{
    CHECK(pthread_mutex_lock(&mutex) == 0);
    send_x(AS_ARG(fd[1]));
    nap();
}

static void recover(void *unused)
{
    expect_x(AS_ARG(fd[0]));
    CHECK(pthread_mutex_lock(&mutex) == EOWNERDEAD);
    CHECK(pthread_mutex_consistent(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
}

SCENARIO(a_robust_mutex_outlives_its_owner)
{
    skip_if_emulated();
    unix_pair(fd);
    make(&mutex, PTHREAD_MUTEX_NORMAL, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    task *holder = spawn(end_as_holder, NULL);
    recover(NULL);
    join(holder);

    pthread_t thread = soon_on_thread(end_as_holder, NULL);
    recover(NULL);
    CHECK(pthread_join(thread, NULL) == 0);

    thread = soon_on_thread(recover, NULL);
    nap();
    join(spawn(end_as_holder, NULL));
    CHECK(pthread_join(thread, NULL) == 0);
    check_exclusion();
}

static void find_unrecoverable(void *unused)
{
    for (int i = 0; i < 2; i++) {
        CHECK(pthread_mutex_lock(&mutex) == ENOTRECOVERABLE);
        CHECK(pthread_mutex_timedlock(&mutex, IN_MS(CLOCK_REALTIME, LONG_MS)) == ENOTRECOVERABLE);
    }
}

SCENARIO(a_mutex_that_was_not_made_consistent_is_refused_to_everybody)
{
    skip_if_emulated();
    unix_pair(fd);
    make(&mutex, PTHREAD_MUTEX_NORMAL, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    join(spawn(end_as_holder, NULL));
    CHECK(pthread_mutex_lock(&mutex) == EOWNERDEAD);
    task *waiter = spawn(find_unrecoverable, NULL);
    nap();
    CHECK(pthread_mutex_unlock(&mutex) == 0);
    join(waiter);
    find_unrecoverable(NULL);
    CHECK(pthread_join(soon_on_thread(find_unrecoverable, NULL), NULL) == 0);
}

static atomic_bool stop;

static void relock_until_stopped(void *unused)
{
    while (!stop) {
        CHECK(pthread_mutex_lock(&mutex) == 0);
        usleep(50);
        CHECK(pthread_mutex_unlock(&mutex) == 0);
        /* A thread's waiters get in only by luck, which this improves. */
        for (double until = now_ms() + 0.05; now_ms() < until;)
            continue;
    }
}

SCENARIO(a_task_that_keeps_relocking_lets_another_in)
{
    task *greedy = spawn(relock_until_stopped, NULL);
    nap();
    CHECK(pthread_mutex_lock(&mutex) == 0);
    stop = true;
    CHECK(pthread_mutex_unlock(&mutex) == 0);
    join(greedy);
}

static void count_quickly(void *unused)
{
    for (int i = 0; i < 5000; i++) {
        CHECK(pthread_mutex_lock(&mutex) == 0);
        counter++;
        if (i % 500 == 0)
            sched_yield();
        CHECK(pthread_mutex_unlock(&mutex) == 0);
    }
}

SCENARIO(a_contended_mutex_loses_no_count)
{
    run_mixed(8, count_quickly);
    CHECK(counter == 10 * 5000);
}

static void lock_for_fork(void)
{
    CHECK(pthread_mutex_lock(&mutex) == 0);
}

static void unlock_after_fork(void)
{
    CHECK(pthread_mutex_unlock(&mutex) == 0);
}

SCENARIO(a_child_of_fork_inherits_no_waiters)
{
    CHECK(pthread_atfork(NULL, unlock_after_fork, unlock_after_fork) == 0);
    lock_for_fork();
    task *waiter = spawn(count_slowly, NULL);
    nap();
    pid_t child = fork();
    if (child == 0) {
        count_slowly(NULL);
        _exit(counter);
    }
    expect_exit(child, 1);
    join(waiter);
}

static mtx_t c11_mutex;
static cnd_t c11_condition;

static void c11_count(void *unused)
{
    CHECK(mtx_trylock(&c11_mutex) == thrd_busy);
    CHECK_TIMES_OUT(mtx_timedlock(&c11_mutex, IN_MS(CLOCK_REALTIME, SHORT_MS)) == thrd_timedout);
    send_x(AS_ARG(fd[1]));
    for (int i = 0; i < 2; i++) {
        CHECK(mtx_lock(&c11_mutex) == thrd_success);
        counter++;
        CHECK((i ? cnd_broadcast : cnd_signal)(&c11_condition) == thrd_success);
        CHECK(mtx_unlock(&c11_mutex) == thrd_success);
        nap();
    }
}

SCENARIO(c11_mutexes_and_conditions)
{
    skip_under_thread_sanitizer();
    unix_pair(fd);
    CHECK(mtx_init(&c11_mutex, mtx_timed | mtx_recursive) == thrd_success);
    CHECK(cnd_init(&c11_condition) == thrd_success && mtx_lock(&c11_mutex) == thrd_success);
    CHECK_TIMES_OUT(cnd_timedwait(&c11_condition, &c11_mutex, IN_MS(CLOCK_REALTIME, SHORT_MS)) ==
                    thrd_timedout);
    task *other = spawn(c11_count, NULL);
    expect_x(AS_ARG(fd[0]));
    while (counter < 2)
        CHECK(cnd_wait(&c11_condition, &c11_mutex) == thrd_success);
    CHECK(mtx_unlock(&c11_mutex) == thrd_success);
    join(other);
}
