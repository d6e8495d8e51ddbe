/* Scenarios that deadlock, and some that only look as if they did. */
#include "subject.h"

#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Several of the deadlock check's periods. */
#define A_WHILE CO_MS(600)

static co_mutex locks[2];
static co_rwlock rwlock;
static co_once once;
static co_waitgroup holding, never;

static void meet(void)
{
    co_waitgroup_done(&holding);
    co_waitgroup_wait(&holding, CO_FOREVER);
}

static void *lock_both(void *first)
{
    co_mutex_lock(&locks[AS_NUMBER(first)]);
    meet();
    co_mutex_lock(&locks[1 - AS_NUMBER(first)]);
    return NULL;
}

static void *lock_both_of_libc(void *first)
{
    static pthread_mutex_t pair[] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&pair[AS_NUMBER(first)]);
    meet();
    pthread_mutex_lock(&pair[1 - AS_NUMBER(first)]);
    return NULL;
}

static void *lock_first(void *unused)
{
    co_mutex_lock(&locks[0]);
    return unused;
}

static void *write_and_join(void *task)
{
    co_rwlock_wrlock(&rwlock);
    meet();
    co_join(task, NULL, CO_FOREVER);
    return NULL;
}

static int read_inside_once(void *unused)
{
    (void)unused;
    meet();
    co_rwlock_rdlock(&rwlock);
    return 0;
}

static void *enter_once(void *late)
{
    if (late)
        co_waitgroup_wait(&holding, CO_FOREVER);
    co_once_call(&once, read_inside_once, NULL, CO_FOREVER);
    return NULL;
}

static void *await_never(void *unused)
{
    co_waitgroup_wait(&never, CO_FOREVER);
    return unused;
}

static void *end_never_later(void *unused)
{
    co_sleep(A_WHILE);
    co_waitgroup_done(&never);
    return unused;
}

static void *block_for_a_while(void *unused)
{
    co_blocking_call(end_never_later, NULL, NULL);
    return unused;
}

static void *await_timer_descriptor(void *by_select)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    CHECK(!timerfd_settime(fd, 0,
                           &(struct itimerspec){.it_value.tv_nsec = 2 * A_WHILE % CO_SEC(1),
                                                .it_value.tv_sec = 2 * A_WHILE / CO_SEC(1)},
                           NULL));
    uint64_t ticks;
    co_case readable = {.kind = CO_CASE_READABLE, .fd = fd};
    CHECK(by_select ? co_select(&readable, 1, CO_FOREVER) == 0
                    : co_read(fd, &ticks, sizeof ticks, CO_FOREVER) > 0);
    co_waitgroup_done(&never);
    return NULL;
}

static sem_t posted;

static void post(int signal)
{
    (void)signal;
    sem_post(&posted);
}

static void *await_alarm(void *unused)
{
    CHECK(!sem_init(&posted, 0, 0) && signal(SIGALRM, post) != SIG_ERR);
    alarm(1);
    CHECK_EQUAL(sem_wait(&posted), 0);
    co_waitgroup_done(&never);
    return unused;
}

static void cycles(void)
{
    co_waitgroup_add(&holding, 6);
    spawn_named("up", lock_both_of_libc, AS_POINTER(0));
    spawn_named("down", lock_both_of_libc, AS_POINTER(1));
    spawn_named("left", lock_both, AS_POINTER(0));
    spawn_named(AWKWARD_NAME, lock_both, AS_POINTER(1));
    spawn_named("initialiser", enter_once, NULL);
    spawn_named("writer", write_and_join, spawn_named("latecomer", enter_once, ""));
    co_waitgroup_wait(&holding, CO_FOREVER);
    spawn_named("bystander", lock_first, NULL);
    for (co_stats stats; !co_stats_read(CO_ALL_WORKERS, &stats) &&
                         (stats.waiting < 8 || stats.waiting_for[CO_WAIT_GROUP]);)
        co_sleep(CO_MS(2));
    CHECK_EQUAL(co_dump(NULL, 0), 0);
}

static void chain(void)
{
    co_mutex_lock(&locks[0]);
    spawn_named("waiter", lock_first, NULL);
    await_waiting(1);
    CHECK_EQUAL(co_dump(NULL, 0), 0);
}

static void through_main(void)
{
    co_mutex_lock(&locks[0]);
    co_join(spawn_named("waiter", lock_first, NULL), NULL, CO_FOREVER);
}

static void while_stopping(void)
{
    co_mutex_lock(&locks[0]);
    spawn_named("waiter", lock_first, NULL);
    co_stop(CO_FOREVER);
}

static void behind_pthread_join(void)
{
    pthread_t thread;
    spawn_named("waiter", await_never, NULL);
    CHECK(!pthread_create(&thread, NULL, await_never, NULL) && !pthread_join(thread, NULL));
}

/* Like pthread_join, this waits on a futex that is not private, and that holds a thread's id. */
static void woken_by_process(void)
{
    int *word = mmap(NULL, sizeof *word, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(word != MAP_FAILED);
    *word = getpid();
    pid_t child = fork();
    if (child == 0) {
        sleep(1);
        __atomic_store_n(word, 0, __ATOMIC_SEQ_CST);
        _exit(syscall(SYS_futex, word, FUTEX_WAKE, 1) < 0);
    }
    CHECK(child > 0);
    co_task *waiter = spawn_named("waiter", await_never, NULL);
    syscall(SYS_futex, word, FUTEX_WAIT, getpid(), NULL);
    co_waitgroup_done(&never);
    CHECK(!co_join(waiter, NULL, CO_FOREVER) && waitpid(child, NULL, 0) == child);
}

static void after_main(void)
{
    spawn_named("waiter", await_never, NULL);
    pthread_exit(NULL);
}

bool run_deadlock_scenario(const char *name)
{
    static const struct {
        const char *name;
        void (*deadlock)(void);
        co_fn rescuer;
        void *arg;
    } scenarios[] = {
        {"cycles", .deadlock = cycles},
        {"chain", .deadlock = chain},
        {"through_main", .deadlock = through_main},
        {"while_stopping", .deadlock = while_stopping},
        {"behind_pthread_join", .deadlock = behind_pthread_join},
        {"after_main", .deadlock = after_main},
        {"woken_by_process", .deadlock = woken_by_process},
        {"woken_by_timer", .rescuer = end_never_later},
        {"woken_by_pool", .rescuer = block_for_a_while},
        {"woken_by_descriptor", .rescuer = await_timer_descriptor},
        {"woken_by_select", .rescuer = await_timer_descriptor, .arg = ""},
        {"woken_by_handler", .rescuer = await_alarm},
        {"woken_by_thread", .rescuer = NULL},
    };
    /* Either of these closes most of /proc/self to the process. */
    const char *drops = getenv("DROP_PRIVILEGES");
    if (drops && *drops == '1')
        CHECK(geteuid() ? !prctl(PR_SET_DUMPABLE, 0) : !setuid(65534));
    co_waitgroup_add(&never, 1);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(name, scenarios[i].name) != 0)
            continue;
        if (scenarios[i].deadlock) {
            scenarios[i].deadlock();
            return true;
        }
        co_task *waiter = spawn_named("waiter", await_never, NULL);
        if (scenarios[i].rescuer)
            CHECK_EQUAL(co_go(scenarios[i].rescuer, scenarios[i].arg), 0);
        else
            end_never_later(NULL);
        return !co_join(waiter, NULL, CO_FOREVER);
    }
    return false;
}
