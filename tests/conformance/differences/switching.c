/* When a hook switches tasks and when it must not, and what belongs to the task. */
#include "../harness.h"

#include <cogo.h>

#include <netdb.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/wait.h>

static atomic_bool neighbour_ran;

static void *note_run(void *unused)
{
    neighbour_ran = true;
    return NULL;
}

/* Only a switch on the caller's worker can run it. */
static void add_neighbour(void)
{
    neighbour_ran = false;
    co_pin_begin();
    CHECK(co_spawn(NULL, &(co_attr){.worker = CO_WORKER(co_worker_index())}, note_run, NULL) == 0);
}

static void *expect_hooks_on(void *unused)
{
    CHECK(co_hooks_enable(true));
    return NULL;
}

SCENARIO(a_task_can_switch_the_hooks_off)
{
    co_task *other;
    CHECK(co_hooks_available() && co_hooks_enable(false));
    CHECK(co_spawn(&other, NULL, expect_hooks_on, NULL) == 0 && !co_join(other, NULL, CO_FOREVER));
    add_neighbour();
    co_deadline outer = co_limit_begin(CO_NOWAIT);
    CHECK(usleep(5000) == 0 && !neighbour_ran);
    co_limit_end(outer);
    CHECK(!co_hooks_enable(true));
    while (!neighbour_ran)
        usleep(100);
}

static void sleep_alone(int unused)
{
    usleep(5000);
    sched_yield();
    CHECK(!neighbour_ran);
}

static void sleep_alone_and_end(void)
{
    sleep_alone(0);
    _exit(0);
}

SCENARIO(nothing_switches_in_a_handler_in_a_vfork_child_or_during_exit)
{
    add_neighbour();
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = sleep_alone}, NULL) == 0 &&
          raise(SIGUSR1) == 0);
    pid_t child = vfork(); // NOLINT(*vfork)
    if (child == 0)
        sleep_alone_and_end(); // NOLINT(*Vfork)
    int status;
    CHECK(syscall(SYS_wait4, child, &status, 0, NULL) == child && status == 0);
    CHECK(atexit(sleep_alone_and_end) == 0);
    exit(1);
}

static int fd[2];

static void *wait_once_in_task(void *unused)
{
    unix_pair(fd);
    wait_once(fd);
    return NULL;
}

SCENARIO(a_forked_child_has_hooks_in_its_own_tasks)
{
    skip_if_emulated();
    if (is_sanitized())
        skip(); /* ThreadSanitizer allows such a child no threads. */
    wait_once_in_task(NULL);
    pid_t child = fork();
    if (child == 0) {
        co_task *own;
        _exit(co_spawn(&own, NULL, wait_once_in_task, NULL) || co_join(own, NULL, CO_FOREVER));
    }
    expect_exit(child, 0);
    wait_once(fd);
}

static void keep_own_answer(void *index)
{
    char name[32];
    snprintf(name, sizeof name, "127.0.0.%d", AS_INT(index) + 1);
    struct hostent *host = gethostbyname(name);
    nap();
    CHECK(host && strcmp(host->h_name, name) == 0 && host->h_addr_list[0][3] == AS_INT(index) + 1);
    host = gethostbyname(host->h_name);
    CHECK(host && strcmp(host->h_name, name) == 0);
}

SCENARIO(the_result_of_gethostbyname_belongs_to_the_task)
{
    run_many(16, keep_own_answer);
}

static atomic_bool migrated;

static void *sleep_until_one_migrates(void *index)
{
    char c;
    for (long thread = syscall(SYS_gettid); !migrated;) {
        CHECK(usleep(100) == 0);
        CHECK_FAILS(read(-1, &c, 1), EBADF);
        for (volatile int i = 0; i < AS_INT(index) * 20000; i++)
            continue;
        if (syscall(SYS_gettid) != thread)
            migrated = true;
    }
    return NULL;
}

SCENARIO(a_task_may_choose_to_migrate_in_hooks)
{
    co_task *tasks[16];
    if (co_worker_count() == 1)
        skip();
    for (int i = 0; i < 16; i++)
        CHECK(!co_spawn(&tasks[i], &(co_attr){.migrate_in_hooks = true}, sleep_until_one_migrates,
                        AS_ARG(i)));
    for (int i = 0; i < 16; i++)
        CHECK(co_join(tasks[i], NULL, CO_FOREVER) == 0);
}

static pthread_mutex_t contested = PTHREAD_MUTEX_INITIALIZER;
static sem_t permits;
static atomic_bool hogging, hog_may_end;

static co_task *start_on(int worker, co_fn fn)
{
    co_task *started;
    if (co_worker_count() < 2)
        skip();
    CHECK(co_spawn(&started, &(co_attr){.worker = CO_WORKER(worker)}, fn, NULL) == 0);
    return started;
}

static void finish(co_task *started)
{
    CHECK(co_join(started, NULL, CO_FOREVER) == 0);
}

static void *hog(void *unused)
{
    co_hooks_enable(false);
    for (hogging = true; !hog_may_end;)
        usleep(1000);
    return NULL;
}

static atomic_int arrivals;

static void *lock_and_unlock(void *unused)
{
    arrivals++;
    CHECK(pthread_mutex_lock(&contested) == 0 && pthread_mutex_unlock(&contested) == 0);
    return NULL;
}

/* While the holder runs, the waiter keeps its worker for so long that it parks as a starving one.
 */
static void *overtake_the_starving(void *unused)
{
    CHECK(pthread_mutex_lock(&contested) == 0);
    co_task *starving = start_on(0, lock_and_unlock);
    while (!arrivals)
        continue;
    co_task *hogger = start_on(0, hog);
    while (!hogging)
        continue;
    CHECK(pthread_mutex_unlock(&contested) == 0);
    lock_and_unlock(NULL);
    hog_may_end = true;
    finish(hogger);
    finish(starving);
    return NULL;
}

SCENARIO(a_mutex_is_not_kept_for_a_task_behind_a_hog)
{
    finish(start_on(1, overtake_the_starving));
}

static void *take_permit(void *unused)
{
    arrivals++;
    CHECK(sem_wait(&permits) == 0);
    return NULL;
}

static co_task *park_on(int worker)
{
    arrivals = 0;
    co_task *taker = start_on(worker, take_permit);
    while (!arrivals)
        nap();
    nap();
    finish(start_on(worker, note_run));
    return taker;
}

static void await_first_worker(bool stuck)
{
    co_stats stats;
    for (int in_a_row = 0; in_a_row < 3; nap()) {
        CHECK(co_stats_read(0, &stats) == 0);
        in_a_row = stats.stuck_workers == stuck ? in_a_row + 1 : 0;
    }
}

static void post_past_the_hog(void *unused)
{
    co_task *oldest = park_on(0);
    co_task *next = park_on(1);
    await_first_worker(false);
    co_task *hogger = start_on(0, hog);
    while (!hogging)
        nap();
    await_first_worker(true);
    CHECK(sem_post(&permits) == 0);
    finish(next);
    hog_may_end = true;
    CHECK(sem_post(&permits) == 0);
    finish(hogger);
    finish(oldest);
}

SCENARIO(a_release_is_not_spent_on_a_task_behind_a_hog)
{
    CHECK(sem_init(&permits, 0, 0) == 0);
    pthread_join(soon_on_thread(post_past_the_hog, NULL), NULL);
}
