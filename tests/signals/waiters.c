/* Many ordinary tasks that wait for the same signal. */
#include "common.h"

#include <dirent.h>
#include <poll.h>
#include <sys/wait.h>

enum { CROWD = 100, MOST_WORKERS = 8 };

static co_task *tasks[CROWD];
static _Atomic pthread_t handles[CROWD];
static co_semaphore has_returned;
static _Atomic int last_returned;

static void ignore(int number)
{
    (void)number;
}

static void *note_return(void *index)
{
    last_returned = (int)AS_NUMBER(index);
    co_semaphore_release(&has_returned, 1);
    return NULL;
}

static void *take_signal(void *index)
{
    siginfo_t info;
    sigset_t set = only(SIGUSR1);
    handles[AS_NUMBER(index)] = pthread_self();
    CHECK_EQUAL(sigwaitinfo(&set, &info), SIGUSR1);
    CHECK(info.si_code == SI_QUEUE ? info.si_value.sival_ptr == index : info.si_code == SI_USER);
    return note_return(index);
}

static void *poll_with_mask(void *index)
{
    sigset_t mask = only(SIGUSR2);
    handles[AS_NUMBER(index)] = pthread_self();
    CHECK(ppoll(NULL, 0, NULL, &mask) == -1 && errno == EINTR);
    return note_return(index);
}

static void *suspend(void *index)
{
    sigset_t mask = only(SIGUSR2);
    CHECK(sigsuspend(&mask) == -1 && errno == EINTR);
    return note_return(index);
}

static void start_crowd(co_fn fn)
{
    for (int i = 0; i < CROWD; i++)
        await_parked(tasks[i] = spawn(fn, AS_POINTER(i)));
}

static void await_returns(int count)
{
    CHECK_EQUAL(co_semaphore_acquire(&has_returned, count, CO_FOREVER), 0);
}

static void join_crowd(void)
{
    for (int i = 0; i < CROWD; i++)
        join(tasks[i]);
}

SIGNAL_TEST(waiters, a_signal_ends_the_wait_of_the_task_to_which_it_is_sent, true)
{
    handle(SIGUSR1, ignore, 0);
    for (int polls = 0; polls < 2; polls++) {
        start_crowd(polls ? poll_with_mask : take_signal);
        for (int i = 0; i < CROWD; i++) {
            int chosen = i * 37 % CROWD;
            CHECK(!pthread_kill(handles[chosen], SIGUSR1));
            await_returns(1);
            CHECK_EQUAL(last_returned, chosen);
        }
        join_crowd();
    }
}

/* From a task, so that with one worker no waiter runs before all signals have been sent. */
static void *signal_all(void *unused)
{
    for (int i = CROWD; i--;)
        CHECK(!pthread_sigqueue(handles[i], SIGUSR1, (union sigval){.sival_ptr = AS_POINTER(i)}));
    return unused;
}

SIGNAL_TEST(waiters, signals_for_different_tasks_do_not_merge, true)
{
    start_crowd(take_signal);
    join(spawn(signal_all, NULL));
    await_returns(CROWD);
    join_crowd();
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *listing = opendir("/proc/self/fd");
    CHECK(listing);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

SIGNAL_TEST(waiters, a_crowd_shares_its_descriptors_and_each_signal_ends_one_wait, true)
{
    handle(SIGUSR1, ignore, 0);
    co_fn waits[] = {suspend, take_signal, poll_with_mask};
    for (int kind = 0; kind < 3; kind++) {
        int before = count_descriptors();
        start_crowd(waits[kind]);
        CHECK(count_descriptors() - before < CROWD / 2);
        /* One handler's run ends every sigsuspend. */
        for (int left = CROWD, at_once = kind ? 1 : CROWD; left; left -= at_once) {
            CHECK(!kill(getpid(), SIGUSR1));
            await_returns(at_once);
            CHECK(co_semaphore_tryacquire(&has_returned, 1) != 0);
        }
        join_crowd();
    }
}

static void *take_real_time_signal(void *index)
{
    sigset_t set = only(SIGRTMIN);
    change_mask(SIG_BLOCK, SIGRTMIN);
    CHECK_EQUAL(sigwaitinfo(&set, NULL), SIGRTMIN);
    return note_return(index);
}

/* The kernel may report them all as one event. */
Test(waiters, a_burst_of_real_time_signals_ends_as_many_waits)
{
    change_mask(SIG_BLOCK, SIGRTMIN);
    for (int workers = 1; workers <= MOST_WORKERS; workers *= 2) {
        start_runtime(workers, 0);
        start_crowd(take_real_time_signal);
        for (int i = 0; i < CROWD; i++)
            CHECK(!sigqueue(getpid(), SIGRTMIN, (union sigval){0}));
        await_returns(CROWD);
        join_crowd();
        stop_runtime();
    }
}

static void *take_backlog(void *may_take)
{
    siginfo_t info;
    sigset_t set = only(SIGRTMIN), pending;
    change_mask(SIG_BLOCK, SIGRTMIN);
    handles[0] = pthread_self();
    co_semaphore_release(&has_returned, 1);
    CHECK(!co_semaphore_acquire(may_take, 1, CO_FOREVER));
    for (int i = 0; i < CROWD; i++) {
        CHECK(!sigpending(&pending) && sigismember(&pending, SIGRTMIN));
        CHECK(sigwaitinfo(&set, &info) == SIGRTMIN && info.si_value.sival_int == i);
    }
    CHECK(!sigpending(&pending) && !sigismember(&pending, SIGRTMIN));
    return NULL;
}

SIGNAL_TEST(waiters, real_time_signals_that_a_task_blocks_keep_their_order_and_values, true)
{
    co_semaphore may_take = {0};
    co_task *task = spawn(take_backlog, &may_take);
    await_returns(1);
    for (int i = 0; i < CROWD; i++)
        CHECK(!pthread_sigqueue(handles[0], SIGRTMIN, (union sigval){.sival_int = i}));
    co_semaphore_release(&may_take, 1);
    join(task);
}

static void *take_many(void *unused)
{
    sigset_t set = only(SIGRTMIN);
    change_mask(SIG_BLOCK, SIGRTMIN);
    handles[0] = pthread_self();
    for (int i = 0; i < 50 * CROWD; i++) {
        last_returned = i;
        CHECK_EQUAL(sigwaitinfo(&set, NULL), SIGRTMIN);
    }
    return unused;
}

/* Each signal is sent just as the task sets out to wait. */
SIGNAL_TEST(waiters, a_signal_is_not_lost_between_the_look_and_the_park, true)
{
    last_returned = -1;
    co_task *task = spawn(take_many, NULL);
    for (int i = 0; i < 50 * CROWD; i++) {
        while (last_returned != i)
            sched_yield();
        for (volatile int spins = i % 500 * 8; spins; spins--)
            ;
        CHECK(!pthread_kill(handles[0], SIGRTMIN));
    }
    join(task);
}

static _Atomic int runs;

static void count_run(int number)
{
    (void)number;
    runs++;
}

static void *admit_real_time_signal(void *index)
{
    sigset_t mask = only(SIGUSR2);
    change_mask(SIG_BLOCK, SIGRTMIN);
    handles[AS_NUMBER(index)] = pthread_self();
    int result = AS_NUMBER(index) < 2 ? ppoll(NULL, 0, NULL, &mask) : sigsuspend(&mask);
    CHECK(result == -1 && (errno == EINTR || errno == ECANCELED));
    return errno == EINTR ? index : NULL;
}

static void *signal_pollers_and_suspenders(void *unused)
{
    static const int addressees[] = {0, 0, 2, 3, 4};
    for (int i = 0; i < 5; i++)
        CHECK(!pthread_kill(handles[addressees[i]], SIGRTMIN));
    return unused;
}

/* With one worker, so that all signals are pending before a waiter runs. */
Test(waiters, each_wait_runs_the_handler_once_and_only_for_its_own_signal)
{
    if (!identities_work())
        cr_skip_test("tasks have no thread identities here");
    handle(SIGRTMIN, count_run, 0);
    change_mask(SIG_BLOCK, SIGRTMIN);
    start_runtime(1, 0);
    for (int i = 0; i < 5; i++)
        await_parked(tasks[i] = spawn(admit_real_time_signal, AS_POINTER(i)));
    join(spawn(signal_pollers_and_suspenders, NULL));
    join(tasks[0]);
    for (int i = 2; i < 5; i++)
        CHECK_EQUAL(join(tasks[i]), i);
    CHECK_EQUAL(runs, 4);
    await_parked(tasks[1]);
    co_cancel(tasks[1]);
    CHECK(!join(tasks[1]));
    stop_runtime();
}

static void *hold_an_identity(void *unused)
{
    sleep(1000);
    return unused;
}

static void *take_two_apart(void *unused)
{
    sigset_t set = only(SIGRTMIN);
    handles[0] = pthread_self();
    CHECK_EQUAL(sigwaitinfo(&set, NULL), SIGRTMIN);
    co_task *other = spawn(hold_an_identity, NULL);
    CHECK(!co_sleep(CO_MS(1)));
    CHECK_EQUAL(sigtimedwait(&set, NULL, &(struct timespec){0}), SIGRTMIN);
    co_cancel(other);
    join(other);
    return unused;
}

static void *signal_twice(void *unused)
{
    CHECK(!pthread_kill(handles[0], SIGRTMIN) && !pthread_kill(handles[0], SIGRTMIN));
    return unused;
}

Test(waiters, a_signal_that_a_wait_leaves_pending_stays_with_its_task)
{
    if (!identities_work())
        cr_skip_test("tasks have no thread identities here");
    change_mask(SIG_BLOCK, SIGRTMIN);
    start_runtime(1, 0);
    co_task *task = spawn(take_two_apart, NULL);
    await_parked(task);
    join(spawn(signal_twice, NULL));
    join(task);
    stop_runtime();
}

static void *take_any_signal(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    handles[0] = pthread_self();
    sigwaitinfo(&all, NULL);
    return unused;
}

Test(waiters, no_wait_takes_sigkill)
{
    int status;
    pid_t child = fork();
    if (!child) {
        start_runtime(1, 0);
        co_task *task = spawn(take_any_signal, NULL);
        await_parked(task);
        pthread_kill(handles[0], SIGKILL);
        join(task);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
          WTERMSIG(status) == SIGKILL);
}

static volatile pid_t forked = -1;

static void fork_here(int number)
{
    (void)number;
    forked = fork();
}

static void *poll_until_forked(void *unused)
{
    sigset_t mask = only(SIGUSR2);
    bool was_interrupted = ppoll(NULL, 0, NULL, &mask) == -1 && errno == EINTR;
    if (!forked)
        _exit(!was_interrupted);
    return unused;
}

SIGNAL_TEST(waiters, a_wait_also_ends_in_a_child_that_its_handler_has_forked, true)
{
    int status;
    handle(SIGUSR1, fork_here, 0);
    co_task *task = spawn(poll_until_forked, NULL);
    await_parked(task);
    CHECK(!kill(getpid(), SIGUSR1));
    join(task);
    CHECK(waitpid(forked, &status, 0) == forked);
    CHECK_EQUAL(status, 0);
}
