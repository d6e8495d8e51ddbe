/* Waiting for libc's objects in crowds, beside hogs, and where a release comes from afar. */
#include "support.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static atomic_int served;

static void *take_post(void *which)
{
    CHECK_EQUAL(sem_wait(which), 0);
    served++;
    return which;
}

/* There are several times as many addresses as buckets, and some have two waiters. */
Test(lot, finds_each_of_many_addresses_in_any_order)
{
    enum { COUNT = 30000, STRIDE = 7919, TASKS = COUNT + COUNT / 10 };
    static sem_t semaphores[COUNT];
    static co_task *tasks[TASKS];
    start_runtime(2, CO_NO_SPARES);
    for (int i = 0; i < COUNT; i++)
        sem_init(&semaphores[i], 0, 0);
    for (int i = 0; i < TASKS; i++)
        tasks[i] = spawn_with(&(co_attr){.shared_stack = true}, take_post, &semaphores[i % COUNT]);
    for (int i = 0; i < TASKS; i++)
        await_parked(tasks[i]);
    for (int i = 0; i < TASKS; i++)
        sem_post(&semaphores[i < COUNT ? i * STRIDE % COUNT : i - COUNT]);
    for (int i = 0; i < TASKS; i++)
        cr_assert_eq(join(tasks[i]), (intptr_t)&semaphores[i % COUNT]);
}

static void *lock_once(void *unused)
{
    CHECK_EQUAL(pthread_mutex_lock(&mutex), 0);
    served++;
    CHECK_EQUAL(pthread_mutex_unlock(&mutex), 0);
    return unused;
}

static void *note_served(void *unused)
{
    served++;
    return unused;
}

/* The other worker must get through its waiters to the task behind them, with no wait in the
 * kernel: that would be a voluntary switch of its thread. */
static long switches_before, switches_after;

static long voluntary_switches(void)
{
    struct rusage usage;
    CHECK_EQUAL(getrusage(RUSAGE_THREAD, &usage), 0);
    return usage.ru_nvcsw;
}

static void *contend_on_this_worker(void *unused)
{
    co_attr here = {.worker = CO_WORKER(1)};
    switches_before = voluntary_switches();
    CHECK_EQUAL(co_spawn(NULL, &here, lock_once, NULL), 0);
    co_gosched();
    switches_after = voluntary_switches();
    return note_served(unused);
}

static void *compute_under_lock(void *unused)
{
    CHECK_EQUAL(pthread_mutex_lock(&mutex), 0);
    co_task *other = spawn_with(&(co_attr){.worker = CO_WORKER(1)}, contend_on_this_worker, NULL);
    while (!served)
        continue;
    CHECK_EQUAL(pthread_mutex_unlock(&mutex), 0);
    join(other);
    return unused;
}

Test(lot, waiting_for_a_running_holder_blocks_no_worker)
{
    start_runtime(2, 1);
    join(spawn_with(&(co_attr){.worker = CO_WORKER(0)}, compute_under_lock, NULL));
    stop_runtime();
    cr_assert_lt(switches_after - switches_before, 20);
}

static void *block_until_served(void *unused)
{
    while (!served)
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000000}, NULL);
    return unused;
}

Test(lot, a_thread_wakes_a_task_that_parked_on_a_spare_which_has_retired)
{
#ifdef COGO_UCONTEXT
    cr_skip_test("without identities the task is pinned to the spare, which therefore stays");
#endif
    start_runtime(1, 1);
    int threads = count_entries("/proc/self/task");
    sem_init(&semaphore, 0, 0);
    co_task *hog = spawn_with(&(co_attr){.worker = CO_WORKER(0)}, block_until_served, NULL);
    for (co_stats stats = {0}; !stats.hogs; usleep(1000))
        co_stats_read(CO_ALL_WORKERS, &stats);
    co_task *waiter = spawn(take_post, &semaphore);
    await_parked(waiter);
    served++;
    join(hog);
    while (count_entries("/proc/self/task") > threads)
        usleep(5000);
    sem_post(&semaphore);
    join(waiter);
}

static void *await_word(void *word)
{
    while (!*(atomic_int *)word)
        syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL);
    return NULL;
}

/* As std::latch does, which leaves out the flag that says that the word is private. */
Test(lot, futexes_in_private_memory_take_no_threads)
{
#ifdef COGO_UCONTEXT
    cr_skip_test("this back end does not hook syscall");
#endif
    enum { EACH = 50 };
    static atomic_int in_static_data[2048] = {1};
    atomic_int *words[] = {&in_static_data[1024], malloc(sizeof **words)};
    *words[1] = 0;
    start_runtime(2, CO_NO_SPARES);
    int threads = count_entries("/proc/self/task");
    co_task *tasks[2 * EACH];
    for (int i = 0; i < 2 * EACH; i++)
        await_parked(tasks[i] = spawn(await_word, words[i % 2]));
    cr_assert_eq(count_entries("/proc/self/task"), threads);
    for (int i = 0; i < 2; i++) {
        *words[i] = 1;
        cr_assert_eq(syscall(SYS_futex, words[i], FUTEX_WAKE, INT32_MAX), EACH);
    }
    for (int i = 0; i < 2 * EACH; i++)
        join(tasks[i]);
    free(words[1]);
}

static void *await_signal(void *flag)
{
    CHECK_EQUAL(pthread_mutex_lock(&mutex), 0);
    while (!*(bool *)flag)
        CHECK_EQUAL(pthread_cond_wait(&condition, &mutex), 0);
    CHECK_EQUAL(pthread_mutex_unlock(&mutex), 0);
    return NULL;
}

/* libc's own functions, as such a library calls them. One set of waiters is there before it. */
static void release_past_the_hooks(void)
{
    enum { WAITERS = 6 };
    static bool flag;
    co_task *tasks[3 * WAITERS];
    void *libc = NULL;
    start_runtime(1, CO_NO_SPARES);
    sem_init(&semaphore, 0, 0);
    for (int i = 0; i < WAITERS; i++) {
        if (i == WAITERS / 2)
            CHECK((libc = dlopen("libc.so.6", RTLD_NOW | RTLD_DEEPBIND)));
        await_parked(tasks[i] = spawn(take_post, &semaphore));
        await_parked(tasks[WAITERS + i] = spawn(await_signal, &flag));
    }
    CHECK_EQUAL(pthread_mutex_lock(&mutex), 0);
    for (int i = 0; i < WAITERS; i++)
        await_parked(tasks[2 * WAITERS + i] = spawn(lock_once, NULL));
    flag = true;
    CHECK(
        !((__typeof__(&pthread_cond_broadcast))dlsym(libc, "pthread_cond_broadcast"))(&condition));
    CHECK(!((__typeof__(&pthread_mutex_unlock))dlsym(libc, "pthread_mutex_unlock"))(&mutex));
    for (int i = 0; i < WAITERS; i++)
        CHECK(!((__typeof__(&sem_post))dlsym(libc, "sem_post"))(&semaphore));
    for (int i = 0; i < 3 * WAITERS; i++)
        join(tasks[i]);
}

Test(lot, a_library_that_bypasses_the_hooks_is_reported_and_leaves_nobody_waiting)
{
    if (dlsym(RTLD_DEFAULT, "__interceptor_dlopen"))
        cr_skip_test("sanitizers refuse RTLD_DEEPBIND");
    cr_assert(strstr(run_in_child(release_past_the_hooks, 0),
                     "\"libc.so.6\" is loaded with RTLD_DEEPBIND"));
}

enum { HELD = 3000 };

static pthread_mutex_t *held;

static void *hold_all_and_end(void *unused)
{
    for (int i = 0; i < HELD; i++)
        CHECK_EQUAL(pthread_mutex_lock(&held[i]), 0);
    for (int i = 0; i < HELD; i += 3)
        CHECK_EQUAL(pthread_mutex_unlock(&held[i]), 0);
    return unused;
}

static void *inherit_all(void *unused)
{
    for (int i = 0; i < HELD; i++) {
        CHECK_EQUAL(pthread_mutex_lock(&held[i]), i % 3 ? EOWNERDEAD : 0);
        CHECK(i % 3 == 0 || !pthread_mutex_consistent(&held[i]));
    }
    for (int i = 0; i < HELD; i++)
        CHECK_EQUAL(pthread_mutex_unlock(&held[i]), 0);
    return unused;
}

Test(lot, a_task_holds_thousands_of_robust_mutexes)
{
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    cr_assert((held = calloc(HELD, sizeof(pthread_mutex_t))));
    for (int i = 0; i < HELD; i++)
        cr_assert_eq(pthread_mutex_init(&held[i], &robust), 0);
    start_runtime(2, 1);
    join(spawn(hold_all_and_end, NULL));
    join(spawn(inherit_all, NULL));
}
