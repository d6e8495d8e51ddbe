/* Conditions, semaphores, barriers and futexes. */
#include "waiting.h"

#include <linux/futex.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int counter;

static void count_and_signal(void *unused)
{
    pthread_mutex_lock(&mutex);
    counter++;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&mutex);
}

SCENARIO(a_condition_is_signalled_by_a_task_and_by_a_thread)
{
    task *by_task = soon(count_and_signal, NULL);
    pthread_t by_thread = soon_on_thread(count_and_signal, NULL);
    pthread_mutex_lock(&mutex);
    while (counter < 2)
        CHECK(pthread_cond_wait(&changed, &mutex) == 0);
    pthread_mutex_unlock(&mutex);
    join(by_task);
    pthread_join(by_thread, NULL);
}

/* A thread's wait unlocks the mutex inside libc, while tasks are waiting for it. */
static void take_turns(void *index)
{
    CHECK(pthread_mutex_lock(&mutex) == 0);
    for (int round = 0; round < 50; round++) {
        while (counter % 6 != AS_INT(index))
            CHECK(pthread_cond_wait(&changed, &mutex) == 0);
        counter++;
        CHECK(pthread_cond_broadcast(&changed) == 0);
        if (round % 10 == 0)
            poll(NULL, 0, 2);
    }
    CHECK(pthread_mutex_unlock(&mutex) == 0);
}

SCENARIO(tasks_and_threads_take_turns_on_one_condition)
{
    run_mixed(4, take_turns);
    CHECK(counter == 6 * 50);
}

SCENARIO(a_timed_wait_on_a_condition_uses_its_clock_and_relocks)
{
    pthread_mutex_t own = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    pthread_cond_t steady;
    pthread_condattr_t attributes;
    CHECK(pthread_condattr_init(&attributes) == 0);
    CHECK(pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC) == 0);
    CHECK(pthread_cond_init(&steady, &attributes) == 0);
    CHECK_MISUSE(pthread_cond_wait(&changed, &own) == EPERM);
    CHECK(pthread_mutex_lock(&own) == 0);
    CHECK_TIMES_OUT(pthread_cond_timedwait(&changed, &own, IN_MS(CLOCK_REALTIME, SHORT_MS)) ==
                    ETIMEDOUT);
    CHECK_TIMES_OUT(pthread_cond_timedwait(&steady, &own, IN_MS(CLOCK_MONOTONIC, SHORT_MS)) ==
                    ETIMEDOUT);
    CHECK_TIMES_OUT(pthread_cond_clockwait(&steady, &own, CLOCK_REALTIME,
                                           IN_MS(CLOCK_REALTIME, SHORT_MS)) == ETIMEDOUT);
    CHECK(pthread_cond_timedwait(&changed, &own, BAD_TIME) == EINVAL);
    CHECK(pthread_cond_clockwait(&changed, &own, CLOCK_BOOTTIME, &(struct timespec){0}) == EINVAL);
    CHECK(pthread_mutex_lock(&own) == EDEADLK && pthread_mutex_unlock(&own) == 0);
    CHECK(pthread_cond_destroy(&steady) == 0 && pthread_mutex_destroy(&own) == 0);
}

SCENARIO(a_long_wait_on_the_wall_clock_is_one_wait)
{
    CHECK(pthread_mutex_lock(&mutex) == 0);
    CHECK(pthread_cond_timedwait(&changed, &mutex, IN_MS(CLOCK_REALTIME, 1050)) == ETIMEDOUT);
    CHECK(pthread_mutex_unlock(&mutex) == 0);
}

static pthread_cond_t *doomed;

static void wait_until_gone(void *unused)
{
    CHECK(pthread_mutex_lock(&mutex) == 0);
    counter++;
    while (doomed)
        CHECK(pthread_cond_timedwait(doomed, &mutex, IN_MS(CLOCK_REALTIME, LONG_MS)) == 0);
    CHECK(pthread_mutex_unlock(&mutex) == 0);
}

static void broadcast_and_unmap(void *unused)
{
    while (doomed) {
        nap();
        CHECK(pthread_mutex_lock(&mutex) == 0);
        if (counter == 10) {
            CHECK(pthread_cond_broadcast(doomed) == 0 && pthread_cond_destroy(doomed) == 0);
            CHECK(munmap(doomed, sizeof(pthread_cond_t)) == 0);
            doomed = NULL;
        }
        CHECK(pthread_mutex_unlock(&mutex) == 0);
    }
}

SCENARIO(a_condition_may_be_freed_right_after_a_broadcast)
{
    doomed = shared_memory(sizeof(pthread_cond_t));
    CHECK(pthread_cond_init(doomed, NULL) == 0);
    task *waker = spawn(broadcast_and_unmap, NULL);
    run_mixed(8, wait_until_gone);
    join(waker);
}

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    pthread_barrier_t barrier;
    sem_t semaphore;
    atomic_uint word;
    bool ready;
} * shared;

static long futex(atomic_uint *word, int operation, unsigned value, const struct timespec *time)
{
    return syscall(SYS_futex, word, operation, value, time, NULL, FUTEX_BITSET_MATCH_ANY);
}

static void wake_parent(int fd)
{
    expect_x(AS_ARG(fd));
    pthread_mutex_lock(&shared->mutex);
    shared->ready = true;
    pthread_cond_signal(&shared->condition);
    pthread_mutex_unlock(&shared->mutex);
    expect_x(AS_ARG(fd));
    sem_post(&shared->semaphore);
    expect_x(AS_ARG(fd));
    pthread_barrier_wait(&shared->barrier);
    expect_x(AS_ARG(fd));
    shared->word = 1;
    futex(&shared->word, FUTEX_WAKE, 1, NULL);
}

SCENARIO(another_process_ends_waits_on_shared_objects)
{
    skip_without_futex_hook();
    shared = shared_memory(sizeof *shared);
    pthread_mutexattr_t for_mutex;
    pthread_condattr_t for_condition;
    pthread_barrierattr_t for_barrier;
    CHECK(!pthread_mutexattr_init(&for_mutex) && !pthread_condattr_init(&for_condition) &&
          !pthread_barrierattr_init(&for_barrier));
    CHECK(!pthread_mutexattr_setpshared(&for_mutex, PTHREAD_PROCESS_SHARED) &&
          !pthread_condattr_setpshared(&for_condition, PTHREAD_PROCESS_SHARED) &&
          !pthread_barrierattr_setpshared(&for_barrier, PTHREAD_PROCESS_SHARED));
    CHECK(!pthread_mutex_init(&shared->mutex, &for_mutex) &&
          !pthread_cond_init(&shared->condition, &for_condition) &&
          !pthread_barrier_init(&shared->barrier, &for_barrier, 2) &&
          !sem_init(&shared->semaphore, 1, 0));
    int fd[2];
    unix_pair(fd);
    pid_t child = fork();
    if (child == 0) {
        wake_parent(fd[0]);
        _exit(0);
    }

    CHECK(pthread_mutex_lock(&shared->mutex) == 0);
    CHECK_TIMES_OUT(pthread_cond_timedwait(&shared->condition, &shared->mutex,
                                           IN_MS(CLOCK_REALTIME, SHORT_MS)) == ETIMEDOUT);
    task *teller = soon(send_x, AS_ARG(fd[1]));
    while (!shared->ready)
        CHECK(pthread_cond_wait(&shared->condition, &shared->mutex) == 0);
    CHECK(pthread_mutex_unlock(&shared->mutex) == 0);
    join(teller);

    CHECK_FAILS(sem_timedwait(&shared->semaphore, IN_MS(CLOCK_REALTIME, SHORT_MS)), ETIMEDOUT);
    teller = soon(send_x, AS_ARG(fd[1]));
    CHECK(sem_wait(&shared->semaphore) == 0);
    join(teller);

    teller = soon(send_x, AS_ARG(fd[1]));
    int result = pthread_barrier_wait(&shared->barrier);
    CHECK(result == 0 || result == PTHREAD_BARRIER_SERIAL_THREAD);
    join(teller);

    teller = soon(send_x, AS_ARG(fd[1]));
    while (!shared->word)
        CHECK(futex(&shared->word, FUTEX_WAIT, 0, NULL) == 0 || errno == EAGAIN);
    join(teller);
    expect_exit(child, 0);
}

static void signal_shared(void *unused)
{
    CHECK(pthread_mutex_lock(&shared->mutex) == 0);
    shared->ready = true;
    CHECK(pthread_cond_signal(&shared->condition) == 0);
    CHECK(pthread_mutex_unlock(&shared->mutex) == 0);
}

/* libc would let another task on the waiter's thread take it. */
SCENARIO(a_recursive_mutex_is_held_until_the_wait_on_a_shared_condition_has_begun)
{
    shared = shared_memory(sizeof *shared);
    pthread_condattr_t attributes;
    CHECK(!pthread_condattr_init(&attributes) &&
          !pthread_condattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED) &&
          !pthread_cond_init(&shared->condition, &attributes));
    shared->mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    CHECK_MISUSE(pthread_cond_wait(&shared->condition, &shared->mutex) == EPERM);
    for (int round = 0; round < 10; round++) {
        CHECK(pthread_mutex_lock(&shared->mutex) == 0);
        task *signaller = spawn(signal_shared, NULL);
        for (shared->ready = false; !shared->ready;)
            CHECK(pthread_cond_wait(&shared->condition, &shared->mutex) == 0);
        CHECK(pthread_mutex_unlock(&shared->mutex) == 0);
        join(signaller);
    }
}

static sem_t semaphore;

static void post(void *unused)
{
    CHECK(sem_post(&semaphore) == 0);
}

SCENARIO(sem_wait_waits)
{
    CHECK(sem_init(&semaphore, 0, 0) == 0);
    task *poster = soon(post, NULL);
    errno = EDOM;
    CHECK(sem_wait(&semaphore) == 0 && errno == EDOM);
    join(poster);
    pthread_t thread = soon_on_thread(post, NULL);
    CHECK(sem_timedwait(&semaphore, IN_MS(CLOCK_REALTIME, LONG_MS)) == 0);
    CHECK(pthread_join(thread, NULL) == 0);

    CHECK_TIMES_OUT(sem_clockwait(&semaphore, CLOCK_MONOTONIC, IN_MS(CLOCK_MONOTONIC, SHORT_MS)) &&
                    errno == ETIMEDOUT);
    CHECK_FAILS(sem_timedwait(&semaphore, BAD_TIME), EINVAL);
    post(NULL);
    CHECK(sem_timedwait(&semaphore, &(struct timespec){0}) == 0);
}

static void post_from_handler(int number)
{
    sem_post(&semaphore);
}

static void take_many(void *unused)
{
    for (int taken = 0; taken < 100;) {
        int result = sem_wait(&semaphore);
        CHECK(result == 0 || errno == EINTR);
        taken += result == 0;
    }
}

SCENARIO(a_signal_handler_posts_a_semaphore)
{
    CHECK(sem_init(&semaphore, 0, 0) == 0 && signal(SIGALRM, post_from_handler) != SIG_ERR);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL) == 0);
    run_many(4, take_many);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
}

static pthread_barrier_t barrier;
static atomic_int arrivals, serials;

static void meet(void *unused)
{
    for (int round = 1; round <= 30; round++) {
        arrivals++;
        int result = pthread_barrier_wait(&barrier);
        CHECK(arrivals >= round * 8 && (result == 0 || result == PTHREAD_BARRIER_SERIAL_THREAD));
        serials += result != 0;
    }
}

SCENARIO(tasks_and_threads_meet_at_a_barrier)
{
    CHECK(pthread_barrier_init(&barrier, NULL, 0) == EINVAL);
    CHECK(pthread_barrier_init(&barrier, NULL, 8) == 0);
    run_mixed(6, meet);
    CHECK(serials == 30 && pthread_barrier_destroy(&barrier) == 0);
}

static atomic_uint word;

static void wake_one(void *unused)
{
    while (futex(&word, FUTEX_WAKE_PRIVATE, 1, NULL) != 1)
        nap();
}

SCENARIO(a_futex_is_waited_on_through_syscall)
{
    skip_without_futex_hook();
    CHECK_FAILS(futex(&word, FUTEX_WAIT_PRIVATE, 1, NULL), EAGAIN);
    CHECK_FAILS(futex(&word, FUTEX_WAIT_PRIVATE, 0, BAD_TIME), EINVAL);
    CHECK_TIMES_OUT(
        futex(&word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, SHORT_MS * 1000000}) &&
        errno == ETIMEDOUT);
    CHECK_TIMES_OUT(futex(&word, FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME, 0,
                          IN_MS(CLOCK_REALTIME, SHORT_MS)) &&
                    errno == ETIMEDOUT);
    task *waker = soon(wake_one, NULL);
    CHECK(futex(&word, FUTEX_WAIT_PRIVATE, 0, NULL) == 0);
    join(waker);
}

static long futex_with_bits(int operation, int value, unsigned bits)
{
    return syscall(SYS_futex, &word, operation, value, NULL, NULL, bits);
}

static _Atomic int woken_bits;

static void await_bits(void *bits)
{
    CHECK(futex_with_bits(FUTEX_WAIT_BITSET_PRIVATE, 0, (unsigned)AS_INT(bits)) == 0);
    woken_bits |= AS_INT(bits);
}

SCENARIO(a_futex_wakes_only_the_waiters_whose_bits_it_names)
{
    skip_without_futex_hook();
    CHECK_FAILS(futex_with_bits(FUTEX_WAIT_BITSET_PRIVATE, 0, 0), EINVAL);
    task *waiters[] = {spawn(await_bits, AS_ARG(1)), soon(await_bits, AS_ARG(2))};
    for (int bit = 2; bit > 0; bit--) {
        while (futex_with_bits(FUTEX_WAKE_BITSET_PRIVATE, 1, (unsigned)bit) == 0)
            nap();
        join(waiters[bit - 1]);
        CHECK(woken_bits == (bit == 2 ? 2 : 3));
    }
}

static _Atomic int ending_thread;

static void *end_with_word_cleared(void *unused)
{
    ending_thread = (int)syscall(SYS_set_tid_address, &ending_thread);
    usleep(20000);
    return unused;
}

SCENARIO(the_kernel_wakes_a_futex_as_its_thread_ends)
{
    skip_without_futex_hook();
    skip_if_emulated();
    if (is_sanitized())
        skip();
    pthread_t thread;
    ending_thread = -1;
    CHECK(pthread_create(&thread, NULL, end_with_word_cleared, NULL) == 0);
    while (ending_thread == -1)
        usleep(100);
    for (int id; (id = ending_thread);)
        syscall(SYS_futex, &ending_thread, FUTEX_WAIT, id, NULL);
}
