/* What signal handlers can do to tasks that have no signals of their own. */
#include "common.h"

#include <poll.h>
#include <semaphore.h>
#include <setjmp.h>
#include <sys/wait.h>

enum wait { READ, POLL, SLEEP, STDIO, SEMAPHORE, SUSPEND, WAITS };

static sigjmp_buf way_out;
static int ends[2];
static sem_t semaphore;
static _Atomic pthread_t waiter;
static _Atomic int runs, cleanups;

static void wait_in(enum wait wait)
{
    char byte;
    sigset_t none;
    sigemptyset(&none);
    static FILE *stream;
    switch (wait) {
    case READ:
        CHECK(read(ends[0], &byte, 1));
        break;
    case POLL:
        poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1);
        break;
    case SLEEP:
        sleep(1000);
        break;
    case STDIO:
        stream = fdopen(dup(ends[0]), "r");
        getc_unlocked(stream);
        break;
    case SEMAPHORE:
        sem_wait(&semaphore);
        break;
    default:
        sigsuspend(&none);
    }
}

static void jump(int number)
{
    siglongjmp(way_out, number);
}

static void *wait_for_jump(void *wait)
{
    if (!sigsetjmp(way_out, true)) {
        wait_in((enum wait)AS_NUMBER(wait));
        return "the wait returned";
    }
    char byte;
    CHECK(!co_cancelled() && !usleep(100) && !is_blocked(SIGUSR1));
    CHECK(write(ends[1], "x", 1) == 1 && read(ends[0], &byte, 1) == 1);
    return NULL;
}

static void *keep_yielding(void *unused)
{
    while (!co_cancelled())
        sched_yield();
    return unused;
}

SIGNAL_TEST(ordinary, a_handler_jumps_out_of_a_wait, false)
{
    CHECK(!pipe(ends) && !sem_init(&semaphore, 0, 0));
    handle(SIGUSR1, jump, 0);
    for (int i = 0; i < 2 * WAITS; i++) {
        co_task *bystander = i < WAITS ? NULL : spawn(keep_yielding, NULL);
        co_task *task = spawn(wait_for_jump, AS_POINTER(i % WAITS));
        await_parked(task);
        kill(getpid(), SIGUSR1);
        CHECK_EQUAL(join(task), 0);
        co_cancel(bystander);
        CHECK(!bystander || !join(bystander));
    }
}

static void *read_line_until_jump(void *stream)
{
    char line[8];
    if (!sigsetjmp(way_out, true) && !fgets(line, sizeof line, stream))
        return "the call failed before the jump";
    return NULL;
}

SIGNAL_TEST(ordinary, a_jump_out_of_stdio_leaves_the_stream_usable, false)
{
    CHECK(!pipe(ends));
    FILE *stream = fdopen(ends[0], "r");
    handle(SIGUSR1, jump, 0);
    co_task *task = spawn(read_line_until_jump, stream);
    await_parked(task);
    kill(getpid(), SIGUSR1);
    CHECK_EQUAL(join(task), 0);
    CHECK(!ftrylockfile(stream) && !ferror(stream));
    funlockfile(stream);
    CHECK(write(ends[1], "x", 1) == 1 && fgetc(stream) == 'x');
    CHECK(!fclose(stream) && !close(ends[1]));
}

static void raise_here(void)
{
    change_mask(SIG_UNBLOCK, SIGUSR1);
    CHECK(!raise(SIGUSR1));
    change_mask(SIG_BLOCK, SIGUSR1);
}

static co_scope *scope;
static co_mutex held_by_main;

/* The mutex keeps the task from making its jump until the scope has been cancelled. */
static void *jump_in_scope(void *ends_scope_first)
{
    scope = co_scope_begin(0);
    if (!sigsetjmp(way_out, true)) {
        co_mutex_lock(&held_by_main);
        co_mutex_unlock(&held_by_main);
        CHECK(!ends_scope_first || co_scope_end(scope) == -ECANCELED);
        usleep(1);
        return "there was no jump";
    }
    CHECK(ends_scope_first || (co_cancelled() && co_scope_end(scope) == -ECANCELED));
    CHECK(!co_cancelled());
    return NULL;
}

SIGNAL_TEST(ordinary, a_pending_jump_and_a_failed_scope_leave_each_other_alone, false)
{
    handle(SIGUSR1, jump, 0);
    for (int fails_first = 0; fails_first < 2; fails_first++) {
        co_mutex_lock(&held_by_main);
        co_task *task = spawn(jump_in_scope, AS_POINTER(fails_first));
        await_parked(task);
        if (fails_first)
            co_scope_cancel(scope);
        raise_here();
        co_scope_cancel(scope);
        co_mutex_unlock(&held_by_main);
        CHECK_EQUAL(join(task), 0);
    }
}

static void *begin_scope_before_jump(void *unused)
{
    (void)unused;
    if (!sigsetjmp(way_out, true)) {
        co_mutex_lock(&held_by_main);
        co_mutex_unlock(&held_by_main);
        scope = co_scope_begin(0);
        usleep(1);
        return "there was no jump";
    }
    CHECK_EQUAL(co_scope_end(scope), 0);
    return NULL;
}

SIGNAL_TEST(ordinary, a_pending_jump_does_not_cancel_a_new_scope, false)
{
    handle(SIGUSR1, jump, 0);
    co_mutex_lock(&held_by_main);
    co_task *task = spawn(begin_scope_before_jump, NULL);
    await_parked(task);
    raise_here();
    co_mutex_unlock(&held_by_main);
    CHECK_EQUAL(join(task), 0);
}

static pthread_rwlock_t writers_first = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void *write_until_jump(void *unused)
{
    (void)unused;
    if (sigsetjmp(way_out, true))
        return NULL;
    pthread_rwlock_wrlock(&writers_first);
    return "there was no jump";
}

static void *read_behind_writer(void *unused)
{
    CHECK(!pthread_rwlock_rdlock(&writers_first) && !pthread_rwlock_unlock(&writers_first));
    return unused;
}

/* The first unlock wakes the writer, and leaves the lock taken. */
SIGNAL_TEST(ordinary, a_writer_that_jumps_out_of_its_wait_lets_readers_in, false)
{
    handle(SIGUSR1, jump, 0);
    CHECK(!pthread_rwlock_rdlock(&writers_first) && !pthread_rwlock_tryrdlock(&writers_first));
    co_task *writer = spawn(write_until_jump, NULL);
    await_parked(writer);
    co_task *reader = spawn(read_behind_writer, NULL);
    await_parked(reader);
    raise_here();
    CHECK(!pthread_rwlock_unlock(&writers_first));
    CHECK_EQUAL(join(writer), 0);
    CHECK_EQUAL(join(reader), 0);
    CHECK(!pthread_rwlock_unlock(&writers_first));
}

static void jump_within(int number)
{
    jmp_buf inner;
    if (!setjmp(inner))
        longjmp(inner, number);
    runs++;
}

static void *raise_it(void *unused)
{
    CHECK(!raise(SIGUSR1) && !is_blocked(SIGUSR1));
    return unused;
}

SIGNAL_TEST(ordinary, a_jump_within_a_handler_is_no_more, false)
{
    runs = 0;
    handle(SIGUSR1, jump_within, 0);
    join(spawn(raise_it, NULL));
    CHECK_EQUAL(runs, 1);
}

static void exit_thread(int number)
{
    pthread_exit(AS_POINTER(number));
}

static void count_cleanup(void *unused)
{
    (void)unused;
    cleanups++;
}

static void *wait_for_exit(void *unused)
{
    pthread_cleanup_push(count_cleanup, NULL);
    waiter = pthread_self();
    wait_in(READ);
    pthread_cleanup_pop(false);
    return unused;
}

SIGNAL_TEST(ordinary, pthread_exit_in_a_handler_ends_the_task, false)
{
    cleanups = 0;
    CHECK(!pipe(ends));
    handle(SIGUSR1, exit_thread, 0);
    CHECK_EQUAL(join(spawn(raise_it, NULL)), SIGUSR1);
    co_task *other = spawn(wait_for_exit, NULL);
    await_parked(other);
    co_task *task = spawn(wait_for_exit, NULL);
    await_parked(task);
    CHECK(!pthread_kill(waiter, SIGUSR1));
    CHECK_EQUAL(join(task), SIGUSR1);
    CHECK_EQUAL(cleanups, 1);
    kill(getpid(), SIGUSR1);
    CHECK_EQUAL(join(other), SIGUSR1);
    CHECK_EQUAL(cleanups, 2);
}

static void count_run(int number)
{
    (void)number;
    runs++;
    sem_post(&semaphore);
}

static void *suspend(void *unused)
{
    wait_in(SUSPEND);
    CHECK(errno == EINTR && runs == 1);
    return unused;
}

SIGNAL_TEST(ordinary, sigsuspend_ends_for_a_signal_that_was_not_blocked, false)
{
    runs = 0;
    handle(SIGUSR1, count_run, 0);
    co_task *task = spawn(suspend, NULL);
    await_parked(task);
    kill(getpid(), SIGUSR1);
    join(task);
}

static void *admit_and_park(void *unused)
{
    change_mask(SIG_UNBLOCK, SIGUSR1);
    CHECK_EQUAL(co_sleep(CO_SEC(1000)), -ECANCELED);
    return unused;
}

SIGNAL_TEST(ordinary, a_parked_task_lets_in_what_the_workers_block, true)
{
    CHECK(!sem_init(&semaphore, 0, 0));
    handle(SIGUSR1, count_run, 0);
    co_task *task = spawn(admit_and_park, NULL);
    await_parked(task);
    kill(getpid(), SIGUSR1);
    CHECK(!sem_wait(&semaphore));
    co_cancel(task);
    join(task);

    sigset_t set;
    kill(getpid(), SIGUSR1);
    CHECK(!co_sleep(CO_MS(5)) && !sigpending(&set) && sigismember(&set, SIGUSR1));
    CHECK_EQUAL(sigwaitinfo(&set, NULL), SIGUSR1);
}

static atomic_bool may_return;

static void count_and_linger(int number)
{
    count_run(number);
    while (!may_return)
        poll(NULL, 0, 1);
}

SIGNAL_TEST(ordinary, a_signal_stays_pending_though_the_last_one_is_still_handled, true)
{
    runs = 0;
    may_return = false;
    CHECK(!sem_init(&semaphore, 0, 0));
    handle(SIGUSR1, count_and_linger, 0);
    co_task *task = spawn(admit_and_park, NULL);
    await_parked(task);
    kill(getpid(), SIGUSR1);
    CHECK(!sem_wait(&semaphore));
    co_cancel(task);
    join(task);
    kill(getpid(), SIGUSR1);
    may_return = true;
    stop_runtime();
    start_runtime(1, 0);

    sigset_t set;
    CHECK(runs == 1 && !sigpending(&set) && sigismember(&set, SIGUSR1));
    CHECK_EQUAL(sigwaitinfo(&set, NULL), SIGUSR1);
}

Test(ordinary, every_call_that_installs_a_handler_gives_the_old_one_back)
{
    struct sigaction action;
    CHECK(signal(SIGUSR1, count_run) == SIG_DFL && !sigaction(SIGUSR1, NULL, &action));
    CHECK(action.sa_handler == count_run &&
          (action.sa_flags & (SA_SIGINFO | SA_RESTART)) == SA_RESTART);
    CHECK(sysv_signal(SIGUSR1, jump) == count_run && ssignal(SIGUSR1, count_run) == jump);
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    CHECK(sigset(SIGUSR1, SIG_HOLD) == count_run && is_blocked(SIGUSR1));
    CHECK(sigset(SIGUSR1, jump) == SIG_HOLD && sigset(SIGUSR1, SIG_DFL) == jump);
    CHECK(signal(SIGKILL, jump) == SIG_ERR && signal(0, jump) == SIG_ERR && errno == EINVAL);
}
