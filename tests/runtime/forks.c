#include "support.h"

#include <sys/wait.h>
#include <unistd.h>

static int fds[2];
static co_chan *chan;

static void *read_byte(void *fd)
{
    char byte = 0;
    CHECK_EQUAL(co_read((int)AS_NUMBER(fd), &byte, 1, CO_FOREVER), 1);
    return AS_POINTER(byte);
}

static void *receive(void *unused)
{
    (void)unused;
    return AS_POINTER(co_chan_recv(chan, NULL, CO_FOREVER));
}

static void *nothing(void *unused)
{
    return unused;
}

/* So that the fork finds the runtime's state in the middle of a change. */
static void *keep_busy(void *unused)
{
    while (!co_sleep(1))
        CHECK_EQUAL(co_go(nothing, NULL), 0);
    return unused;
}

static void live_as_a_child(void)
{
    CHECK(!co_self() && !co_worker_count());
    CHECK_EQUAL(co_chan_send(chan, NULL, CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(co_close(fds[0]), 0);
    int own[2];
    unix_pair(own);
    start_runtime(2, 0);
    co_task *reader = spawn(read_byte, AS_POINTER(own[0]));
    await_parked(reader);
    CHECK_EQUAL(co_write(own[1], "c", 1, NULL, CO_FOREVER), 0);
    CHECK_EQUAL(join(reader), 'c');
    stop_runtime();
}

static void await_success(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
}

TEST_EVERYWHERE(forks, a_child_starts_afresh_and_leaves_its_parent_alone)
{
    unix_pair(fds);
    chan = co_chan_new(0, 0);
    co_task *reader = spawn(read_byte, AS_POINTER(fds[0]));
    co_task *receiver = spawn(receive, NULL);
    co_task *busy = spawn(keep_busy, NULL);
    await_parked(reader);
    await_parked(receiver);
    pid_t child = fork();
    if (!child) {
        live_as_a_child();
        _exit(0);
    }
    await_success(child);
    CHECK_EQUAL(co_write(fds[1], "p", 1, NULL, CO_FOREVER), 0);
    CHECK_EQUAL(co_chan_send(chan, NULL, CO_FOREVER), 0);
    CHECK(join(reader) == 'p' && !join(receiver));
    co_cancel(busy);
    join(busy);
    co_chan_release(chan);
    CHECK(!co_close(fds[0]) && !co_close(fds[1]));
}

static void *fork_and_return(void *unused)
{
    (void)unused;
    return AS_POINTER(fork());
}

static void fork_in_a_task(void)
{
    await_success((pid_t)join(spawn(fork_and_return, NULL)));
}

Test(forks, a_child_exits_when_the_forking_task_returns)
{
    cr_assert_str_empty(run_in_child(fork_in_a_task, 0));
}

static co_mutex mutex;

static void *lock_and_unlock(void *unused)
{
    co_mutex_lock(&mutex);
    co_mutex_unlock(&mutex);
    return unused;
}

/* The parent's waiter has been woken, but has not run. In the child it never will. */
TEST_ON_ONE_WORKER(forks, a_mutex_that_is_held_across_a_fork_wakes_the_childs_waiters)
{
    co_mutex_lock(&mutex);
    co_task *overtaken = spawn(lock_and_unlock, NULL);
    await_parked(overtaken);
    co_mutex_unlock(&mutex);
    CHECK_EQUAL(co_mutex_trylock(&mutex), 0);
    pid_t child = fork();
    if (!child) {
        co_task *waiter = spawn(lock_and_unlock, NULL);
        await_parked(waiter);
        co_mutex_unlock(&mutex);
        CHECK_EQUAL(co_join(waiter, NULL, co_after(CO_SEC(10))), 0);
        _exit(0);
    }
    co_mutex_unlock(&mutex);
    await_success(child);
    join(overtaken);
}
